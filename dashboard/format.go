package dashboard

import (
	"cmp"
	"fmt"
	"html/template"
	"math"
	"time"

	"github.com/dustin/go-humanize"
)

var formats = template.FuncMap{
	"count":   func(n uint64) string { return humanize.Comma(int64(n)) },
	"rate":    func(n float64) string { return humanize.Comma(int64(math.Ceil(n))) },
	"bytes":   func(n int64) string { return humanize.IBytes(uint64(max(n, 0))) },
	"percent": percent,
	"time":    roughly,
	"clock":   func(t time.Time) string { return t.Format(time.TimeOnly) },
	"shape":   func(shape string) string { return cmp.Or(unusualShapes[shape], shape) },
}

var unusualShapes = map[string]string{"": "(all other statements)", "Fetch": "(all values of Fetch)"}

// percent rounds down, so that 100% means all.
func percent(share float64) string { return fmt.Sprintf("%.1f%%", math.Floor(share*1000)/10) }

// roughly rounds a duration to three significant digits.
func roughly(d time.Duration) time.Duration {
	unit := time.Microsecond
	for d/unit >= 1000 && unit < time.Second {
		unit *= 10
	}
	return d.Round(unit)
}
