package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/docker/go-units"
	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

const clearScreen = "\x1b[H\x1b[2J"

func newTopCommand() *cobra.Command {
	var interval time.Duration
	var count uint
	cmd := &cobra.Command{
		Use:     "top URL",
		Short:   "Show live rates from a program's metrics page",
		Example: "  vader top localhost:9464\n  vader top https://host/internal/metrics --interval 5s --count 1",
		Args:    oneArgument("the URL of a metrics page"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if interval <= 0 {
				return errors.New("--interval must be above zero")
			}
			u, err := metricsURL(args[0])
			if err != nil {
				return err
			}
			if err := top(cmd.Context(), cmd.OutOrStdout(), u, interval, count); cmd.Context().Err() == nil {
				return err
			}
			return nil // Ctrl-C is the usual way out
		},
	}
	cmd.Flags().DurationVarP(&interval, "interval", "i", time.Second, "time between updates")
	cmd.Flags().UintVarP(&count, "count", "n", 0, "stop after this many updates (default: until interrupted)")
	return cmd
}

func top(ctx context.Context, out io.Writer, u *url.URL, interval time.Duration, count uint) error {
	before, err := scrape(ctx, u)
	if err != nil {
		return err
	}
	file, isFile := out.(*os.File)
	live := isFile && term.IsTerminal(int(file.Fd())) && count != 1
	ticks := time.Tick(interval)
	for shown := uint(0); count == 0 || shown < count; shown++ {
		select {
		case <-ticks:
		case <-ctx.Done():
			return ctx.Err()
		}
		now, err := scrape(ctx, u)
		if err != nil {
			return err
		}
		var screen bytes.Buffer
		if live {
			screen.WriteString(clearScreen)
		} else if shown > 0 {
			screen.WriteString("\n")
		}
		fmt.Fprintf(&screen, "%s at %s\n\n", u.Redacted(), now.at.Format(time.TimeOnly))
		if err := writeTop(&screen, now, now.ratesSince(before)); err != nil {
			return err
		}
		if _, err := screen.WriteTo(out); err != nil {
			return err
		}
		before = now
	}
	return nil
}

func writeTop(out io.Writer, now, rates page) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	writeRates(w, now, rates, []model.LabelName{"endpoint", "transport", "path"},
		column{"SENT/s", "vader_sent_messages_total", shortCount},
		column{"BYTES/s", "vader_sent_bytes_total", units.BytesSize},
		column{"RECEIVED/s", "vader_received_messages_total", shortCount},
		column{"BYTES/s", "vader_received_bytes_total", units.BytesSize})
	writeRates(w, now, rates, []model.LabelName{"endpoint", "mechanism", "operation"},
		column{"OPERATIONS/s", "vader_one_sided_operations_total", shortCount},
		column{"BYTES/s", "vader_one_sided_bytes_total", units.BytesSize})

	fmt.Fprintf(w, "peers\t%s\n", breakdown(now.sumBy("vader_peers", "transport")))
	fmt.Fprintf(w, "fastboxes\t%.0f of %.0f\n", now.sum("vader_fastboxes"), now.sum("vader_fastboxes_limit"))
	fmt.Fprintf(w, "memory\t%s mapped, %.0f fragments in use\n",
		units.BytesSize(now.sum("vader_mapped_bytes")), now.sum("vader_fragments"))
	fmt.Fprintf(w, "unreceived\t%.0f (%s)\n",
		now.sum("vader_unreceived_messages"), units.BytesSize(now.sum("vader_unreceived_bytes")))
	fmt.Fprintf(w, "blocked\t%s sends/s, %.2f waiting on average\n",
		shortCount(rates.sum("vader_blocked_sends_total")), rates.sum("vader_blocked_send_seconds_total"))
	fmt.Fprintf(w, "waking\t%s sleeps/s, %s doorbells/s\n",
		shortCount(rates.sum("vader_sleeps_total")), shortCount(rates.sum("vader_doorbells_total")))
	fmt.Fprintf(w, "fall-backs\t%s\n", breakdown(now.sumBy("vader_fallbacks_total", "reason")))
	fmt.Fprintf(w, "refused\t%s\n", breakdown(now.sumBy("vader_peers_refused_total", "reason")))
	fmt.Fprintf(w, "dropped\t%.0f lost, %.0f for protocol errors\n",
		now.sum("vader_peers_lost_total"), now.sum("vader_protocol_errors_total"))
	return w.Flush()
}

// A column shows the rate of one counter.
type column struct {
	heading, counter string
	format           func(float64) string
}

// writeRates writes a table with a row for each set of labels that has ever counted anything.
func writeRates(w io.Writer, now, rates page, labels []model.LabelName, columns ...column) {
	rows := map[string]string{}
	var headings []string
	for _, label := range labels {
		headings = append(headings, strings.ToUpper(string(label)))
	}
	for _, c := range columns {
		headings = append(headings, c.heading)
		for row, total := range now.sumBy(c.counter, labels...) {
			if total > 0 {
				rows[row] = row
			}
		}
	}
	if len(rows) == 0 {
		return
	}
	for _, c := range columns {
		values := rates.sumBy(c.counter, labels...)
		for row := range rows {
			rows[row] += "\t" + c.format(values[row])
		}
	}
	fmt.Fprintf(w, "%s\n%s\n\n", strings.Join(headings, "\t"), strings.Join(slices.Sorted(maps.Values(rows)), "\n"))
}

// breakdown lists the counts that are not zero.
func breakdown(counts map[string]float64) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if counts[name] != 0 {
			parts = append(parts, fmt.Sprintf("%.0f %s", counts[name], name))
		}
	}
	if len(parts) == 0 {
		return "none"
	}
	return strings.Join(parts, ", ")
}

func shortCount(n float64) string {
	return units.CustomSize("%.4g%s", n, 1000, []string{"", "k", "M", "G"})
}
