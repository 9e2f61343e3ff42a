package main

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
)

func (s *session) form() report.Form {
	switch {
	case s.json:
		return report.AsJSON
	case s.csv:
		return report.AsCSV
	}
	return report.AsText
}

func (s *session) print(r report.Report) error {
	s.console.Flush()
	switch {
	case s.printed:
		return nil
	case s.form() == report.AsText:
		return report.Text(s.stdout, r, styleOf(s.stdout))
	}
	if remark := r.Remark(); remark != "" {
		s.console.Say(remark)
	}
	if s.form() == report.AsJSON {
		return report.JSON(s.stdout, r)
	}
	return report.CSV(s.stdout, r)
}

func (s *session) draw(title, source string, reports ...report.Report) error {
	if s.html == "" {
		return nil
	}
	var page bytes.Buffer
	if err := report.HTML(&page, title, source, reports...); err != nil {
		return err
	}
	return os.WriteFile(s.html, page.Bytes(), 0o666)
}

// describe returns the line below a page's title.
func (s *session) describe(j job) string {
	parts := []string{s.prefix, s.name}
	if s.hasFiles() {
		var files []string
		for _, src := range s.input.Sources {
			files = append(files, filepath.Base(src.Name))
		}
		parts = []string{strings.Join(files, ", ")}
	}
	parts = append(parts, s.subject)
	for _, c := range s.file.Where {
		parts = append(parts, c.String())
	}
	if s.file.NoAssets {
		parts = append(parts, "no assets")
	}
	if j.dated {
		parts = append(parts, "days in "+s.zone().String())
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " · ")
}

func styleOf(w io.Writer) report.Style {
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return report.Style{}
	}
	width, _, _ := term.GetSize(int(file.Fd()))
	// The old console of Windows would show the codes of colours as text.
	obeysEscapes := runtime.GOOS != "windows" || os.Getenv("WT_SESSION")+os.Getenv("TERM")+os.Getenv("TERM_PROGRAM") != ""
	return report.Style{Width: cmp.Or(max(width, 0), 80), Color: os.Getenv("NO_COLOR") == "" && obeysEscapes}
}
