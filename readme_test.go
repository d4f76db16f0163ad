package sheaf_test

import (
	"os"
	"strings"
	"testing"
)

func TestReadmeShowsTheTestedExample(t *testing.T) {
	read := func(name string) string {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		return strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	_, example, _ := strings.Cut(read("example_test.go"), "func Example() {")
	example, _, found := strings.Cut(example, "\t// Output:")
	example = strings.ReplaceAll(example, "\n\t", "\n")
	if !found || !strings.Contains(read("README.md"), "```go"+example+"```") {
		t.Errorf("README.md lacks the body of Example:%s", example)
	}
}
