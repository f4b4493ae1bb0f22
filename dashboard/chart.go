package dashboard

import (
	"fmt"
	"strings"
	"time"
)

// The chart is a line for the hit rate above bars for the reads. These sizes are in the units of the page's SVG.
const (
	plotWidth  = 1000.0
	rateHeight = 110.0
	barsBottom = 190.0
	barsHeight = 60.0
)

type chart struct {
	// Line is an SVG path, broken where there were no reads.
	Line string
	Bars []bar
	// Peak is the reads in a second that the tallest bar stands for.
	Peak     float64
	From, To time.Time
}

type bar struct {
	X, Y, Width, Height float64
	Class, Title        string
}

func draw(samples []sample) chart {
	first, last := samples[0], samples[len(samples)-1]
	c := chart{From: first.Time, To: last.Time}
	x := func(s sample) float64 { return plotWidth * s.Time.Sub(c.From).Seconds() / c.To.Sub(c.From).Seconds() }
	perSecond := func(i int) (hits, misses, bypasses float64) {
		a, b := samples[i-1], samples[i]
		seconds := b.Time.Sub(a.Time).Seconds()
		return float64(b.Hits-a.Hits) / seconds, float64(b.Misses-a.Misses) / seconds, float64(b.Bypasses-a.Bypasses) / seconds
	}
	for i := 1; i < len(samples); i++ {
		hits, misses, bypasses := perSecond(i)
		c.Peak = max(c.Peak, hits+misses+bypasses)
	}

	var line strings.Builder
	joined := false
	for i := 1; i < len(samples); i++ {
		hits, misses, bypasses := perSecond(i)
		reads := hits + misses + bypasses
		if reads == 0 {
			continue
		}
		left, right := x(samples[i-1]), x(samples[i])
		y := rateHeight * (1 - hits/reads)
		if !joined {
			fmt.Fprintf(&line, "M%.1f %.1f", left, y)
		}
		fmt.Fprintf(&line, "L%.1f %.1f", (left+right)/2, y)
		// The line goes on into the next step only if that has reads.
		joined = i+1 < len(samples) && samples[i+1].reads() > samples[i].reads()
		if !joined {
			fmt.Fprintf(&line, "H%.1f", right)
		}

		title := fmt.Sprintf("%s: %.0f reads/s, %s hits", samples[i].Time.Format(time.TimeOnly), reads, percent(hits/reads))
		top := barsBottom
		for kind, rate := range []float64{hits, misses, bypasses} {
			if height := barsHeight * rate / c.Peak; height > 0 {
				top -= height
				c.Bars = append(c.Bars, bar{left + 1, top, max(right-left-2, 1), height, []string{"hit", "miss", "bypass"}[kind], title})
			}
		}
	}
	c.Line = line.String()
	return c
}
