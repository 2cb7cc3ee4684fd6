package launch

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"sync"
)

// longestLine is the length at which a line is broken, to bound memory.
const longestLine = 64 << 10

// A prefixer copies whole lines from many pipes, each line after its pipe's prefix.
type prefixer struct {
	copiers sync.WaitGroup
	writing sync.Mutex
}

// pipe returns a file whose lines go to out. The caller closes it.
func (p *prefixer) pipe(prefix string, out io.Writer) (*os.File, error) {
	r, w, err := os.Pipe()
	if err == nil {
		p.copiers.Go(func() {
			defer r.Close() // if out has closed, the writer now finds that too
			p.copy(out, r, prefix)
		})
	}
	return w, err
}

func (p *prefixer) copy(out io.Writer, in io.Reader, prefix string) {
	lines := bufio.NewReaderSize(in, longestLine)
	buf := []byte(prefix)
	for {
		line, _ := lines.ReadSlice('\n')
		if len(line) == 0 {
			return
		}
		buf = append(append(buf[:len(prefix)], bytes.TrimSuffix(line, []byte("\n"))...), '\n')
		p.writing.Lock()
		_, err := out.Write(buf)
		p.writing.Unlock()
		if err != nil {
			return
		}
	}
}

// wait returns once every pipe has been closed and copied.
func (p *prefixer) wait() { p.copiers.Wait() }
