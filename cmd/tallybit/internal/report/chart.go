package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// chart is an SVG plot with one unit of width for each label and 100 of height.
// All its text is HTML around the plot, so that it keeps its size when the plot is stretched.
type chart struct {
	Width   int
	Paths   []path
	X, Y    []tick
	Values  []tick // written above the bars, where there are few
	Legend  []series
	Tips    []string // for each unit of width
	Partial bool     // the last unit is faded
	Heat    bool
}

type path struct{ Class, D string }

// tick is a label at a percentage of the width and of the height.
type tick struct {
	Left, Top float64
	Label     string
	// Minor ticks are left out of a narrow plot.
	Minor bool
}

type series struct {
	Name, Class string
	values      []float64
}

// many is the number of periods from which a chart takes the page's whole width and its bars touch.
const many = 60

// newChart takes the first cells of a table's rows. A folded row is one unit wide, like any other.
func newChart(labels []cell) *chart {
	c := &chart{Width: len(labels), Tips: mapped(labels, cell.Text)}
	most := 5
	if len(labels[0].shown) <= 4 {
		most = 12
	}
	step := (len(labels) + most - 1) / most
	for i := step / 2; i < len(labels); i += step {
		if step > 1 && len(labels)-i <= step/3 { // It would stick out at the right.
			break
		}
		label := labels[i].shown
		if labels[i].Span > 0 {
			label = "…"
		}
		c.X = append(c.X, tick{Left: c.centre(i), Label: label, Minor: len(labels) > (most+1)/2 && len(c.X)%2 == 1})
	}
	return c
}

func (c *chart) centre(i int) float64 { return round((float64(i) + 0.5) * 100 / float64(c.Width)) }

func round(x float64) float64 { return math.Round(x*100) / 100 }

// scale sets round ticks that cover low to high, and returns where a value lies from the top.
func (c *chart) scale(low, high, leastStep float64, label func(float64) string) func(float64) float64 {
	rough := max((high-low)/6, leastStep)
	step := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if step*factor >= rough {
			step *= factor
			break
		}
	}
	first, last := math.Floor(low/step), max(1, math.Ceil(high/step))
	y := func(v float64) float64 { return round(100 * (last - v/step) / (last - first)) }
	for i := first; i <= last; i++ {
		c.Y = append(c.Y, tick{Top: y(i * step), Label: label(math.Abs(i * step))})
	}
	return y
}

// bars stacks the series on each other. Negative values hang below the axis.
func bars(labels []cell, partial bool, stack ...series) *chart {
	if len(labels) == 0 {
		return nil
	}
	c := newChart(labels)
	c.Partial = partial
	if len(stack) > 1 {
		c.Legend = stack
	}
	up, down := make([]float64, c.Width), make([]float64, c.Width)
	for _, s := range stack {
		for i, v := range s.values {
			up[i], down[i] = up[i]+max(v, 0), down[i]+min(v, 0)
			c.Tips[i] += fmt.Sprintf("\n%s: %s", s.Name, commas(int64(math.Abs(v))))
		}
	}
	headroom, labelled := 1.0, len(stack) == 1 && c.Width <= 8
	if labelled {
		headroom = 1.1
	}
	y := c.scale(slices.Min(down), slices.Max(up)*headroom, 1, short)
	for i := 0; labelled && i < c.Width; i++ {
		c.Values = append(c.Values, tick{Left: c.centre(i), Top: y(up[i]), Label: commas(int64(up[i])), Minor: c.Width > 4})
	}
	thickness, class := min(0.8, 0.15*float64(c.Width)), ""
	if c.Width >= many {
		thickness, class = 1, " crisp"
	}
	clear(up)
	clear(down)
	for _, s := range stack {
		var d strings.Builder
		for i, v := range s.values {
			end := &up[i]
			if v < 0 {
				end = &down[i]
			}
			if v != 0 {
				fmt.Fprintf(&d, "M%g %gh%gV%gh-%[3]gz", round(float64(i)+(1-thickness)/2), y(*end), round(thickness), y(*end+v))
			}
			*end += v
		}
		c.Paths = append(c.Paths, path{Class: s.Class + class, D: d.String()})
	}
	return c
}

// lines draws percentages for 1, 2, … periods later, a line for each series. A single one also gets a tinted area and its values.
func lines(curves ...series) *chart {
	var labels []cell
	highest := 0.0
	for _, s := range curves {
		for n, v := range s.values {
			highest = max(highest, v)
			if n == len(labels) {
				labels = append(labels, text("+"+strconv.Itoa(n+1)))
			}
		}
	}
	if labels == nil {
		return nil
	}
	c, single := newChart(labels), len(curves) == 1 && curves[0].Name == ""
	y := c.scale(0, min(100, highest*1.1), 0.1, func(v float64) string { return fmt.Sprintf("%g%%", round(v)) })
	for _, s := range curves {
		var line, dots strings.Builder
		for i, v := range s.values {
			fmt.Fprintf(&line, " %d.5 %g", i, y(v))
			c.Tips[i] += "\n" + strings.TrimSpace(s.Name+" "+percent(v)+"%")
			if c.Width < many {
				fmt.Fprintf(&dots, "M%d.5 %gh0", i, y(v))
			}
			if single && c.Width <= 12 {
				c.Values = append(c.Values, tick{Left: c.centre(i), Top: y(v), Label: percent(v), Minor: c.Width > 6 && i%2 == 1})
			}
		}
		if single {
			c.Paths = append(c.Paths, path{Class: "area " + s.Class, D: "M.5 100" + line.String() + "V100z"})
		}
		if len(s.values) > 0 {
			c.Paths = append(c.Paths, path{Class: "line " + s.Class, D: "M" + line.String()}, path{Class: "dots " + s.Class, D: dots.String()})
		}
	}
	if !single {
		c.Legend = curves
	}
	return c
}

// heat draws shades[x][y], the first y at the top. A shade of 0 is left blank.
func heat(labels []cell, grid [][]int, depth int) *chart {
	c := newChart(labels)
	c.Heat = true
	var d [shades + 1]strings.Builder
	y := func(row int) float64 { return round(100 * float64(row) / float64(depth)) }
	for x, column := range grid {
		for row := 0; row < len(column); {
			first, shade := row, column[row]
			for row < len(column) && column[row] == shade {
				row++
			}
			fmt.Fprintf(&d[shade], "M%d %gh1V%gh-1z", x, y(first), y(row))
		}
	}
	for shade := 1; shade <= shades; shade++ {
		c.Paths = append(c.Paths, path{Class: "crisp s" + strconv.Itoa(shade), D: d[shade].String()})
	}
	for row := 0; row < depth; row += (depth + 5) / 6 {
		c.Y = append(c.Y, tick{Top: (y(row) + y(row+1)) / 2, Label: "+" + strconv.Itoa(row+1)})
	}
	return c
}

// Last is the place of the last unit.
func (c *chart) Last() int { return c.Width - 1 }

func short(n float64) string {
	for _, unit := range []string{"", "K", "M"} {
		if n < 1000 {
			return fmt.Sprintf("%g%s", round(n), unit)
		}
		n /= 1000
	}
	return fmt.Sprintf("%gB", round(n))
}

// percent takes at most four characters.
func percent(v float64) string {
	if v >= 99.95 {
		return "100"
	}
	return strconv.FormatFloat(v, 'f', 1, 64)
}
