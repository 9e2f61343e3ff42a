package tallybit_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tallybit/tallybit/internal/suite"
)

// files returns the text of the checkout's files with the given extension.
func files(t *testing.T, ext string) map[string]string {
	t.Helper()
	texts := map[string]string{}
	suite.OK(t, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && filepath.Ext(path) == ext {
			texts[path] = string(suite.Must(os.ReadFile(path))(t))
		}
		return err
	}))
	return texts
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

// Code in the manual is compiled because each block is a quotation from a Go file.
func TestCodeInTheDocsIsCompiled(t *testing.T) {
	var compiled strings.Builder
	for _, code := range files(t, ".go") {
		compiled.WriteString(squeeze(code) + "\n")
	}
	blocks := 0
	for path, page := range files(t, ".md") {
		for _, block := range regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindAllStringSubmatch(page, -1) {
			blocks++
			if !strings.Contains(compiled.String(), squeeze(block[1])) {
				t.Errorf("%s has code that is in no Go file:\n%s", path, block[1])
			}
		}
	}
	if blocks == 0 {
		t.Error("the manual has no Go code")
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	for path, page := range files(t, ".md") {
		page = regexp.MustCompile("(?s)```.*?```|`.*?`").ReplaceAllString(page, "")
		for _, link := range regexp.MustCompile(`\]\(([\w./-]+)(#[\w-]+)?\)`).FindAllStringSubmatch(page, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), link[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}
