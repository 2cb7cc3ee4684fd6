package vader_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"time"

	"github.com/vaderipc/vader"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// An end is what one process holds.
type end struct {
	*vader.Endpoint
	peer *vader.Peer
}

// connect joins two endpoints, which would ordinarily be in two processes.
func connect(cfg vader.Config, addr string) (client, server end) {
	var err error
	server.Endpoint, err = vader.Open(cfg)
	check(err)
	listener, err := server.Listen(addr)
	check(err)
	defer listener.Close()

	client.Endpoint, err = vader.Open(cfg)
	check(err)
	client.peer, err = client.Dial(context.Background(), listener.Addr())
	check(err)
	server.peer, err = listener.Accept(context.Background())
	check(err)
	return client, server
}

func Example() {
	ctx := context.Background()

	// One process listens. The empty address picks a unique name.
	server, err := vader.Open(vader.Config{})
	check(err)
	defer server.Close()
	listener, err := server.Listen("")
	check(err)

	// Another dials and sends.
	client, err := vader.Open(vader.Config{})
	check(err)
	defer client.Close()
	toServer, err := client.Dial(ctx, listener.Addr())
	check(err)
	check(toServer.Send(ctx, 7, []byte("hello")))

	// The first accepts and receives.
	fromClient, err := listener.Accept(ctx)
	check(err)
	buf := make([]byte, 1024)
	status, err := fromClient.Recv(ctx, vader.AnyTag, buf)
	check(err)
	fmt.Printf("tag %d: %s\n", status.Tag, buf[:status.Len])
	// Output: tag 7: hello
}

// Dial does not wait for a listener to appear. A client that may start first tries again.
func ExampleEndpoint_Dial() {
	ep, err := vader.Open(vader.Config{})
	check(err)
	defer ep.Close()
	listener, err := ep.Listen("")
	check(err)
	check(listener.Close())

	_, err = ep.Dial(context.Background(), listener.Addr())
	fmt.Println(errors.Is(err, vader.ErrNoListener))
	// Output: true
}

// Without Transports, these two ends would find that they share a host and leave TCP.
func ExampleEndpoint_Listen_tcp() {
	cfg := vader.Config{Secret: "in real use, random and from VADER_SECRET", Transports: "tcp"}
	client, server := connect(cfg, "tcp://127.0.0.1:0")
	defer server.Close()
	defer client.Close()

	info := client.peer.Info()
	fmt.Println(info.Transport, info.Encrypted)
	// Output: tcp true
}

// One goroutine hears every peer, and each one's ending.
func ExampleEndpoint_Recv() {
	ctx := context.Background()
	client, server := connect(vader.Config{}, "")
	defer server.Close()
	check(client.peer.Send(ctx, 1, []byte("last words")))
	check(client.Close())

	buf := make([]byte, 1024)
	for {
		status, err := server.Recv(ctx, vader.AnyTag, buf)
		if errors.Is(err, io.EOF) {
			fmt.Println("a peer closed:", status.Peer == server.peer)
			break
		}
		check(err)
		fmt.Printf("%s\n", buf[:status.Len])
	}
	// Output:
	// last words
	// a peer closed: true
}

// A receive takes the oldest message with its tag, and leaves the others.
func ExamplePeer_Recv() {
	ctx := context.Background()
	client, server := connect(vader.Config{}, "")
	defer server.Close()
	defer client.Close()
	const bulk, urgent vader.Tag = 1, 2
	check(client.peer.Send(ctx, bulk, []byte("sent first")))
	check(client.peer.SendVec(ctx, urgent, []byte("sent "), []byte("second")))

	buf := make([]byte, 1024)
	for _, tag := range []vader.Tag{urgent, bulk} {
		status, err := server.peer.Recv(ctx, tag, buf)
		check(err)
		fmt.Printf("%s\n", buf[:status.Len])
	}

	ctx, cancel := context.WithTimeout(ctx, time.Millisecond)
	defer cancel()
	_, err := server.peer.Recv(ctx, vader.AnyTag, buf)
	fmt.Println(err)
	// Output:
	// sent second
	// sent first
	// context deadline exceeded
}

// A short buffer gives the message's size and leaves it queued.
func ExamplePeer_Recv_probe() {
	ctx := context.Background()
	client, server := connect(vader.Config{}, "")
	defer server.Close()
	defer client.Close()
	check(client.peer.Send(ctx, 1, []byte("of any length")))

	var buf []byte
	status, err := server.peer.Recv(ctx, 1, buf)
	if errors.Is(err, io.ErrShortBuffer) {
		buf = make([]byte, status.Len)
		status, err = server.peer.Recv(ctx, 1, buf)
	}
	check(err)
	fmt.Printf("%d bytes: %s\n", status.Len, buf)
	// Output: 13 bytes: of any length
}

func ExamplePeer_TryRecv() {
	client, server := connect(vader.Config{}, "")
	defer server.Close()
	defer client.Close()

	_, err := server.peer.TryRecv(vader.AnyTag, make([]byte, 1024))
	fmt.Println(errors.Is(err, vader.ErrWouldBlock))
	// Output: true
}

// The sender fills the message in place, and the receiver reads it there.
func ExamplePeer_Loan() {
	ctx := context.Background()
	client, server := connect(vader.Config{}, "")
	defer server.Close()
	defer client.Close()

	loan, err := client.peer.Loan(ctx, 1<<20)
	check(err)
	n := copy(loan.Bytes(), "a frame")
	check(client.peer.SendBuffer(ctx, 1, loan, n))

	msg, _, err := server.peer.RecvBuffer(ctx, 1)
	check(err)
	defer msg.Release()
	fmt.Printf("%s\n", msg.Bytes())
	// Output: a frame
}

// The owner of a region makes no call while a peer works in it.
func ExampleWindow() {
	ctx := context.Background()
	client, server := connect(vader.Config{}, "")
	defer server.Close()
	defer client.Close()
	const keyTag, doneTag vader.Tag = 1, 2

	region, err := server.Register(make([]byte, 4096), vader.ReadWrite)
	check(err)
	defer region.Close()
	key := region.Key()
	check(server.peer.Send(ctx, keyTag, key[:]))

	var told vader.Key
	_, err = client.peer.Recv(ctx, keyTag, told[:])
	check(err)
	window, err := client.peer.Attach(ctx, told)
	check(err)
	defer window.Close()
	for range 2 {
		ticket, err := window.Add(ctx, 0, 1)
		check(err)
		fmt.Println("ticket", ticket)
	}
	check(window.Put(ctx, 64, []byte("put")))
	check(client.peer.Send(ctx, doneTag, nil))

	_, err = server.peer.Recv(ctx, doneTag, nil)
	check(err)
	fmt.Printf("%s\n", region.Bytes()[64:67])
	// Output:
	// ticket 0
	// ticket 1
	// put
}
