package group_test

import (
	"context"
	"fmt"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/group"
)

// Every rank runs the same code. With no launcher, as here, there is one rank.
func Example() {
	ctx := context.Background()
	g, err := group.Join(ctx, vader.Config{})
	if err != nil {
		panic(err)
	}
	defer g.Close()

	last := []int{100} // rank 0 decides
	if err := group.Broadcast(ctx, g, 0, last); err != nil {
		panic(err)
	}
	sum := []int{0}
	for n := 1 + g.Rank(); n <= last[0]; n += g.Size() {
		sum[0] += n
	}
	if err := group.AllReduce(ctx, g, sum, group.Sum); err != nil {
		panic(err)
	}
	if g.Rank() == 0 {
		fmt.Println(sum[0])
	}
	// Output: 5050
}
