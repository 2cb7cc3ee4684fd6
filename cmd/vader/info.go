package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"runtime/debug"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/vaderipc/vader/hooks/cuda"
	"github.com/vaderipc/vader/hooks/psm2"
	"github.com/vaderipc/vader/internal/param"
	"github.com/vaderipc/vader/internal/printable"
	"github.com/vaderipc/vader/single_copy"
)

// A survey is what "vader info" finds.
type survey struct {
	Version    string          `json:"version"`
	Platform   string          `json:"platform"`
	Parameters []param.Setting `json:"parameters"`
	Transports []finding       `json:"transports"`
	Mechanisms []finding       `json:"mechanisms"`
	Hooks      []finding       `json:"hooks"`
}

// A finding says whether one transport, mechanism or hook can be used.
type finding struct {
	Name      string `json:"name"`
	Available bool   `json:"available"`
	Reason    string `json:"reason,omitempty"` // why not, and the cure
}

func newFinding(name string, err error) finding {
	if err != nil {
		reason := strings.TrimPrefix(err.Error(), "vader: ")
		return finding{Name: name, Reason: strings.TrimPrefix(reason, name+": ")}
	}
	return finding{Name: name, Available: true}
}

func newInfoCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "info",
		Short: "Show the parameters, and which transports and mechanisms work here",
		Long: `Show each parameter with its value and source, and try each transport and
mechanism between two processes. Run it as the user, and in the container, of
the program that you want to know about.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, invalid := takeSurvey(cmd.Context())
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			if asJSON {
				encoder := json.NewEncoder(cmd.OutOrStdout())
				encoder.SetIndent("", "  ")
				return errors.Join(encoder.Encode(s), invalid)
			}
			return errors.Join(s.write(cmd.OutOrStdout()), invalid)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.AddCommand(newTrialCommand())
	return cmd
}

// takeSurvey also returns the error, if any, that this environment gives Open.
func takeSurvey(ctx context.Context) (survey, error) {
	param.WarnUnknown(slog.Default())
	transports := param.Transports.With(psm2.Name)
	s := survey{Platform: runtime.GOOS + "/" + runtime.GOARCH, Parameters: param.Settings()}
	if build, ok := debug.ReadBuildInfo(); ok {
		s.Version = build.Main.Version
	}
	valid := true
	for i := range s.Parameters {
		if s.Parameters[i].Variable == transports.Variable {
			s.Parameters[i] = transports.Setting()
		}
		valid = valid && s.Parameters[i].Error == ""
	}
	ep, invalid := openEndpoint()
	if invalid == nil {
		invalid = ep.Close()
	}
	if !valid {
		return s, invalid // every trial would fail for that reason
	}

	for _, name := range param.Transports.Known {
		s.Transports = append(s.Transports, try(transports, name, func() error {
			return trial{Transport: name, Mechanism: "emulated"}.run(ctx)
		}))
	}
	for m := range single_copy.NumMechanisms {
		s.Mechanisms = append(s.Mechanisms, try(param.SingleCopy, m.String(), func() error {
			if err := single_copy.Probe(m); err != nil {
				return err
			}
			return trial{Transport: "all", Mechanism: m.String()}.run(ctx)
		}))
	}
	s.Hooks = []finding{
		try(transports, psm2.Name, func() error { return psm2.New(psm2.Config{}).Check(ctx) }),
		newFinding(cuda.Name, tryCUDA(ctx)),
	}
	return s, invalid
}

func tryCUDA(ctx context.Context) error {
	hook, err := cuda.Open(cuda.Config{})
	if err != nil {
		return err
	}
	return hook.Close(ctx)
}

// try runs the trial of a name, unless the environment excludes that name.
func try(choice param.Choice, name string, run func() error) finding {
	selection, err := param.ParseSelection(choice.Setting().Value, choice.Known)
	switch {
	case err != nil:
	case !selection.Allows(name):
		err = fmt.Errorf("excluded by %s", choice.Variable)
	default:
		err = run()
	}
	return newFinding(name, err)
}

func (s survey) write(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "vader %s, %s\n\nPARAMETER\tVALUE\tDEFAULT\tSOURCE\tMEANING\n", s.Version, s.Platform)
	for _, p := range s.Parameters {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", p.Variable, printable.Text(p.Value), p.Default, p.Source, p.Help)
	}
	writeFindings(w, "TRANSPORT", s.Transports)
	writeFindings(w, "MECHANISM", s.Mechanisms)
	writeFindings(w, "HOOK", s.Hooks)
	return w.Flush()
}

func writeFindings(w io.Writer, heading string, findings []finding) {
	if len(findings) > 0 {
		fmt.Fprintf(w, "\n%-9s\tSTATUS\n", heading)
	}
	for _, f := range findings {
		status := "available"
		if !f.Available {
			status = "no: " + printable.Text(f.Reason)
		}
		fmt.Fprintf(w, "%s\t%s\n", f.Name, status)
	}
}
