// Package printable cleans text that another process wrote.
package printable

import (
	"strconv"
	"strings"
)

// Text escapes whatever could forge a log line or drive a terminal. Escaping
// twice changes nothing more.
func Text(text string) string {
	var clean strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			clean.WriteRune(r)
		} else {
			clean.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return clean.String()
}
