package metrics_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/metrics"
)

// A program would give the handler to http.ListenAndServe.
func ExampleHandler() {
	ep, err := vader.Open(vader.Config{})
	if err != nil {
		panic(err)
	}
	defer ep.Close()
	handler := metrics.Handler(ep, metrics.WithName("orders"))

	page := httptest.NewRecorder()
	handler.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if strings.HasPrefix(line, "vader_peers_lost_total") {
			fmt.Print(line)
		}
	}
	// Output: vader_peers_lost_total{endpoint="orders"} 0
}
