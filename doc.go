// Package vader sends tagged messages between processes: through shared memory
// on one host, and over TCP between hosts.
//
// One process listens and another dials:
//
//	ep, err := vader.Open(vader.Config{})
//	ln, err := ep.Listen("orders")
//	peer, err := ln.Accept(ctx)
//	status, err := peer.Recv(ctx, vader.AnyTag, buf)
//
//	ep, err := vader.Open(vader.Config{})
//	peer, err := ep.Dial(ctx, "orders")
//	err = peer.Send(ctx, 7, []byte("hello"))
//
// Messages have any size. Those from one peer that match the same receive
// arrive in order, and each is delivered whole and once, or not at all. Every
// method is safe from any number of goroutines, and a steady send or receive
// does not allocate.
//
// [Peer.Loan] and [Peer.RecvBuffer] pass a message without copying it. A
// [Region] and a [Window] give put, get and atomics on a peer's memory.
//
// # Addresses
//
//	orders                    a name, private to the user
//	/run/app/orders.sock      a path, for containers that share a volume and for other users
//	tcp://host:7000           TCP, with Config.Secret or Config.TLS
//	tcp://a:7000,b:7000       one peer with several interfaces
//
// Two ends of a TCP connection that turn out to share a host move to shared
// memory. [Peer.Info] says what a connection uses, and why nothing better.
//
// This package, metrics, netconn and group are stable. The other packages are
// building blocks that may change.
package vader
