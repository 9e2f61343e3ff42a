package report

import (
	_ "embed"
	"html/template"
	"io"
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	pageStyle string
)

// page is an HTML report. It has no script, and its charts stretch to any width.
type page struct {
	Title, Source string
	// Warning stands above all the figures.
	Warning  string
	Style    template.CSS
	Figures  []figure
	Sections []section
}

// HTML writes the reports as one page. source says where their data came from.
func HTML(w io.Writer, title, source string, reports ...Report) error {
	p := page{Title: Plain(title), Source: Plain(source), Style: template.CSS(pageStyle)}
	for _, r := range reports {
		p.Warning += r.warning
		p.Figures, p.Sections = append(p.Figures, r.figures...), append(p.Sections, r.sections...)
	}
	t, err := template.New("page").Parse(pageSource)
	if err != nil {
		return err
	}
	return t.Execute(w, p)
}
