package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/metrics"
)

func newEchoCommand() *cobra.Command {
	var metricsAddr string
	var perPeer bool
	cmd := &cobra.Command{
		Use:   "echo ADDR",
		Short: "Send every message back, under its tag, until interrupted",
		Example: `  vader echo demo --metrics localhost:9464
  vader echo /run/app/demo.sock
  VADER_SECRET=... vader echo tcp://:7000`,
		Args: oneArgument("an address to listen on"),
	}
	cmd.Flags().StringVar(&metricsAddr, "metrics", "", "serve Prometheus metrics at `HOST:PORT`")
	cmd.Flags().BoolVar(&perPeer, "per-peer", false, "add series for each peer to the metrics")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if perPeer && metricsAddr == "" {
			return errors.New("--per-peer needs --metrics")
		}
		ep, err := openEndpoint()
		if err != nil {
			return err
		}
		defer ep.Close()
		listener, err := ep.Listen(args[0])
		if err != nil {
			return err
		}
		banner := "listening on " + listener.Addr()
		if metricsAddr != "" {
			socket, err := net.Listen("tcp", metricsAddr)
			if err != nil {
				return fmt.Errorf("--metrics: %w", err)
			}
			defer serveMetrics(socket, ep, perPeer).Close()
			banner += fmt.Sprintf("\nmetrics at http://%s/metrics", socket.Addr())
		}
		fmt.Fprintln(cmd.OutOrStdout(), banner)
		return echoAll(cmd.Context(), listener)
	}
	return cmd
}

func serveMetrics(socket net.Listener, ep *vader.Endpoint, perPeer bool) *http.Server {
	var opts []metrics.Option
	if perPeer {
		opts = append(opts, metrics.WithPeers())
	}
	server := &http.Server{Handler: metrics.Handler(ep, opts...), ReadTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	go func() {
		if err := server.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
			slog.Error("metrics are no longer served", "cause", err)
		}
	}()
	return server
}

// echoAll gives each peer a goroutine, so that one that does not receive holds up no other.
func echoAll(ctx context.Context, listener *vader.Listener) error {
	for {
		peer, err := listener.Accept(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
		go func() {
			defer peer.Close()
			if err := echo(ctx, peer); !errors.Is(err, io.EOF) && ctx.Err() == nil {
				slog.Warn("peer ended", "cause", err)
			}
		}()
	}
}

func echo(ctx context.Context, peer *vader.Peer) error {
	for {
		msg, status, err := peer.RecvBuffer(ctx, vader.AnyTag)
		if err != nil {
			return err
		}
		err = peer.Send(ctx, status.Tag, msg.Bytes())
		msg.Release()
		if err != nil {
			return err
		}
	}
}
