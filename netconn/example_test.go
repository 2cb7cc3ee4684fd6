package netconn_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/netconn"
)

// The server and the client would ordinarily be two processes, each with an endpoint.
func Example_http() {
	ep := must(vader.Open(vader.Config{}))
	defer ep.Close()

	listener := must(netconn.Listen(ep, ""))
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "you asked for", r.URL.Path)
	})}
	defer server.Close()
	go func() { _ = server.Serve(listener) }()

	client := &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return netconn.Dial(ctx, ep, listener.Addr().String())
		},
	}}
	response, err := client.Get("http://server/orders")
	if err != nil {
		panic(err)
	}
	defer response.Body.Close()
	must(io.Copy(os.Stdout, response.Body))
	// Output: you asked for /orders
}
