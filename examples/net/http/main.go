// Http runs a net/http server over shared memory. It serves, and starts a copy
// of itself as the client:
//
//	go run -C examples/net ./http
//
// Besides opening the endpoint, each end differs from TCP in one marked line.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/netconn"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	ep, err := vader.Open(vader.Config{})
	if err != nil {
		return err
	}
	defer ep.Close()
	if len(args) > 0 {
		return runClient(ep, args[0])
	}

	listener, err := netconn.Listen(ep, "") // in place of net.Listen; "" picks a unique name
	if err != nil {
		return err
	}
	server := &http.Server{Handler: http.HandlerFunc(count), ReadHeaderTimeout: time.Minute}
	defer server.Close()
	go func() { _ = server.Serve(listener) }() // until Close

	child := exec.Command(os.Args[0], listener.Addr().String())
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	return child.Run()
}

func count(w http.ResponseWriter, r *http.Request) {
	n, err := io.Copy(io.Discard, r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	fmt.Fprintf(w, "%s %s: %d bytes\n", r.Method, r.URL.Path, n)
}

func runClient(ep *vader.Endpoint, addr string) error {
	client := &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return netconn.Dial(ctx, ep, addr) // in place of the default dialer
		},
	}}
	for _, body := range []string{"hello", strings.Repeat("x", 1<<20)} {
		if err := post(client, body); err != nil {
			return err
		}
	}
	return nil
}

func post(client *http.Client, body string) error {
	response, err := client.Post("http://server/count", "text/plain", strings.NewReader(body))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}
