package report

import (
	"bytes"
	_ "embed"
	"encoding/base64"
	"html/template"
	"os"
	"path/filepath"
)

//go:embed page.html
var pageSource string

type pageSection struct {
	Heading, Code string
	Text, Notes   []string
	Images        []pageImage
	Table         *grid
}

type pageImage struct {
	Source template.URL
	Title  string
}

// WritePage writes the report as an HTML page that has no script and loads nothing.
func (r *Report) WritePage(path string) error {
	page := struct {
		Title    string
		Sections []pageSection
	}{Title: r.title}
	for _, s := range r.sections {
		shown := pageSection{Heading: s.heading, Code: s.code, Text: s.text, Notes: s.notes, Table: s.table}
		for _, c := range s.charts {
			svg, err := c.svg()
			if err != nil {
				return err
			}
			source := template.URL("data:image/svg+xml;base64," + base64.StdEncoding.EncodeToString(svg))
			shown.Images = append(shown.Images, pageImage{source, c.title})
		}
		page.Sections = append(page.Sections, shown)
	}
	var out bytes.Buffer
	if err := template.Must(template.New("").Parse(pageSource)).Execute(&out, page); err != nil {
		return err
	}
	return os.WriteFile(path, out.Bytes(), 0o666)
}

// WritePlots writes each of the report's plots to an SVG file in dir.
func (r *Report) WritePlots(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for _, s := range r.sections {
		for _, c := range s.charts {
			svg, err := c.svg()
			if err == nil {
				err = os.WriteFile(filepath.Join(dir, c.name+".svg"), svg, 0o666)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
