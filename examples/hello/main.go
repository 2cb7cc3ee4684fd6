// Hello is the README's first example. Start it with the argument "serve", then without.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/vaderipc/vader"
)

func main() {
	ctx, buf := context.Background(), make([]byte, 1024)
	ep, err := vader.Open(vader.Config{})
	check(err)
	defer ep.Close()

	if len(os.Args) > 1 { // serve one client
		ln, err := ep.Listen("hello")
		check(err)
		peer, err := ln.Accept(ctx)
		check(err)
		status, err := peer.Recv(ctx, vader.AnyTag, buf)
		check(err)
		check(peer.Send(ctx, status.Tag, append([]byte("hello, "), buf[:status.Len]...)))
		return
	}
	peer, err := ep.Dial(ctx, "hello")
	check(err)
	check(peer.Send(ctx, 7, []byte("world")))
	status, err := peer.Recv(ctx, 7, buf)
	check(err)
	fmt.Printf("%s (over %s)\n", buf[:status.Len], peer.Info().Transport)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
