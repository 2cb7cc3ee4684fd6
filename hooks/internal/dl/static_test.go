package dl_test

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/vaderipc/vader/internal/testenv"
)

func TestOnlyHooksMakeAProgramDynamic(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux programs are statically linked")
	}
	program := filepath.Join(t.TempDir(), "program")
	build := exec.Command(testenv.Need(t, "go"), "build", "-o", program, "./testdata/rootonly")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	file, err := elf.Open(program)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP || segment.Type == elf.PT_DYNAMIC {
			t.Errorf("a program that imports only the root package has a %v segment", segment.Type)
		}
	}
}
