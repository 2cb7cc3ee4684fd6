// Package cuda sends, receives, puts and gets GPU memory over vader peers.
//
//	gpu, err := cuda.Open(cuda.Config{})
//	endpoint, err := vader.Open(vader.Config{Hooks: []transport.Hook{gpu}})
//	peer, err := endpoint.Dial(ctx, "trainer")
//	conn, err := gpu.Conn(peer)
//
//	err = conn.Send(ctx, tag, cuda.Device(pointer, size))
//	err = gpu.Deregister(ctx, pointer) // now cuMemFree is safe
//
// Between two devices on one host the data moves by CUDA IPC, in one copy.
// Otherwise it goes through pinned host memory, in a pipeline.
//
// Copies are ordered after work on the legacy default stream, and are complete
// when a call returns. Synchronize any other stream that uses the memory first.
//
// The driver is loaded at run time, with no cgo. The package has been tested
// against a stand-in for the driver, and not yet on a GPU.
package cuda
