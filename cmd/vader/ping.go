package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"github.com/spf13/cobra"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/param"
	"github.com/vaderipc/vader/internal/printable"
)

const pingTag vader.Tag = 0

type pingOptions struct {
	count             uint
	size              string
	interval, timeout time.Duration
}

func newPingCommand() *cobra.Command {
	var o pingOptions
	cmd := &cobra.Command{
		Use:     "ping ADDR",
		Short:   "Dial \"vader echo\"; show the transport, the mechanism and round-trip times",
		Example: "  vader ping demo\n  vader ping demo --size 1MiB --count 100\n  VADER_SECRET=... vader ping tcp://host:7000",
		Args:    oneArgument(`the address of a "vader echo"`),
		RunE: func(cmd *cobra.Command, args []string) error {
			return ping(cmd.Context(), cmd.OutOrStdout(), args[0], o)
		},
	}
	cmd.Flags().UintVarP(&o.count, "count", "n", 0, "round trips (default: as many as fit in a second)")
	cmd.Flags().StringVarP(&o.size, "size", "s", "8", "size of each message, such as 512 or 64k")
	cmd.Flags().DurationVarP(&o.interval, "interval", "i", 0, "pause between round trips")
	cmd.Flags().DurationVar(&o.timeout, "timeout", 5*time.Second, "longest wait for the connection, and for each reply")
	return cmd
}

func ping(ctx context.Context, out io.Writer, addr string, o pingOptions) error {
	size, err := param.ParseSize(o.size)
	if err != nil {
		return fmt.Errorf("--size: %w", err)
	}
	if size > 1<<30 {
		return errors.New("--size must be 1GiB or less")
	}
	if o.timeout <= 0 || o.interval < 0 {
		return errors.New("--timeout must be above zero, and --interval not below")
	}
	ep, err := openEndpoint()
	if err != nil {
		return err
	}
	defer ep.Close()
	dialing, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	peer, err := ep.Dial(dialing, addr)
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("%s did not answer in time: it is unreachable, stopped or not vader", addr)
	}
	if err != nil {
		return err
	}
	times, err := roundTrips(ctx, peer, size, o)
	if err != nil {
		return fmt.Errorf("%s: %w", addr, err)
	}

	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	writePeerInfo(w, addr, peer.Info())
	fmt.Fprintf(w, "round trips\t%d of %s\n", times.TotalCount(), param.FormatSize(size))
	fmt.Fprintf(w, "min\t%v\n", threeDigits(times.Min()))
	for _, percentile := range []float64{50, 90, 99, 99.9} {
		fmt.Fprintf(w, "p%g\t%v\n", percentile, threeDigits(times.ValueAtPercentile(percentile)))
	}
	fmt.Fprintf(w, "max\t%v\n", threeDigits(times.Max()))
	return w.Flush()
}

// threeDigits rounds nanoseconds to the histogram's precision.
func threeDigits(ns int64) time.Duration {
	unit := time.Duration(1)
	for time.Duration(ns)/unit >= 1000 {
		unit *= 10
	}
	return time.Duration(ns).Round(unit)
}

// roundTrips times each exchange in nanoseconds. Ctrl-C ends it early, with what it has.
func roundTrips(ctx context.Context, peer *vader.Peer, size int, o pingOptions) (*hdrhistogram.Histogram, error) {
	times := hdrhistogram.New(1, int64(24*time.Hour), 3)
	msg, reply := make([]byte, size), make([]byte, size)
	_, _ = rand.Read(msg) // never fails
	start := time.Now()
	for n := uint(0); n == 0 || n < o.count || o.count == 0 && time.Since(start) < time.Second; n++ {
		if n > 0 && o.interval > 0 {
			select {
			case <-time.After(o.interval):
			case <-ctx.Done():
			}
		}
		took, err := roundTrip(ctx, peer, msg, reply, o.timeout)
		if ctx.Err() != nil && n > 0 {
			break
		}
		if err == nil {
			err = times.RecordValue(int64(took))
		}
		if err != nil {
			return nil, err
		}
	}
	return times, nil
}

func roundTrip(ctx context.Context, peer *vader.Peer, msg, reply []byte, timeout time.Duration) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	ctx.Done() // makes its channel outside the timed part
	clear(reply)

	var status vader.Status
	start := time.Now()
	err := peer.Send(ctx, pingTag, msg)
	if err == nil {
		status, err = peer.Recv(ctx, vader.AnyTag, reply)
	}
	took := time.Since(start)

	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return 0, fmt.Errorf(`no reply within %v; is it a running "vader echo"?`, timeout)
	case errors.Is(err, io.EOF):
		return 0, errors.New("the peer closed the connection")
	case errors.Is(err, io.ErrShortBuffer), err == nil && (status.Tag != pingTag || !bytes.Equal(msg, reply[:status.Len])):
		return 0, errors.New(`the reply differs from what was sent; is it a "vader echo"?`)
	}
	return took, err
}

func writePeerInfo(w io.Writer, addr string, info vader.PeerInfo) {
	peer, transport, mechanism := addr, info.Transport, info.SingleCopy
	if info.Credentials.PID > 0 {
		peer += fmt.Sprintf(" (pid %d, uid %d)", info.Credentials.PID, info.Credentials.UID)
	}
	if info.Encrypted {
		transport += ", encrypted"
	}
	if info.Links > 1 {
		transport += fmt.Sprintf(", %d links", info.Links)
	}
	if info.Mapped {
		mechanism = fmt.Sprintf("mapped for Alloc, %s for Register", mechanism)
	}
	fmt.Fprintf(w, "peer\t%s\ntransport\t%s\n", printable.Text(peer), transport)
	if info.Fallback != "" {
		fmt.Fprintf(w, "  because\t%s\n", printable.Text(info.Fallback))
	}
	fmt.Fprintf(w, "mechanism\t%s\n", mechanism)
	if info.SingleCopyReason != "" {
		fmt.Fprintf(w, "  because\t%s\n", strings.ReplaceAll(printable.Text(info.SingleCopyReason), "; ", "\n\t"))
	}
}
