// Rootonly imports nothing of vader but the root package.
package main

import "github.com/vaderipc/vader"

func main() {
	if _, err := vader.Open(vader.Config{}); err != nil {
		panic(err)
	}
}
