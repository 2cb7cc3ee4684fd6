package param

import (
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
)

// groupVariables are read by package group and "vader run".
var groupVariables = []string{"VADER_RANK", "VADER_SIZE", "VADER_JOB", "VADER_ROOT", "VADER_SUPERVISOR"}

// unknown returns the VADER_* variables that are set and mean nothing.
func unknown() []string {
	var names []string
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, "VADER_") && value != "" &&
			!slices.Contains(variables, name) && !slices.Contains(groupVariables, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

var warned sync.Map

// WarnUnknown warns of each unknown variable, once in the life of the process.
// It leaves out the value, which may be a misnamed secret.
func WarnUnknown(logger *slog.Logger) {
	for _, name := range unknown() {
		if _, again := warned.LoadOrStore(name, true); !again {
			logger.Warn(`vader: unknown variable ignored; "vader info" lists the known ones`, "variable", name)
		}
	}
}
