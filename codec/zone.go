package codec

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"
)

// The kinds of time zone.
const (
	zoneUTC int64 = iota
	// zoneLocal is the reader's time.Local, whatever the writer's was.
	zoneLocal
	zoneFixed
	// zoneNamed is loaded by name. Its offset is kept too, in case the reader has other rules for the name.
	zoneNamed
)

// zone is a time's location as stored.
type zone struct {
	kind   int64
	name   string
	offset int64
}

// zoneNamer describes locations. It remembers the last fixed one, as a result seldom has two.
type zoneNamer struct{ fixed *time.Location }

func (n *zoneNamer) describe(t time.Time) (zone, error) {
	if t != t.Round(0) { // Equal would hide the difference
		return zone{}, errors.New("codec: cannot store a monotonic clock reading")
	}
	loc := t.Location()
	switch loc {
	case time.UTC:
		return zone{kind: zoneUTC}, nil
	case time.Local:
		return zone{kind: zoneLocal}, nil
	}
	name := loc.String()
	abbreviation, offset := t.Zone()
	if loc == n.fixed || abbreviation == name && reflect.DeepEqual(loc, time.FixedZone(name, offset)) {
		n.fixed = loc
		return zone{zoneFixed, name, int64(offset)}, nil
	}
	named, err := loadZone(name)
	if err != nil {
		return zone{}, err
	}
	if periodOf(t) != periodOf(t.In(named)) {
		return zone{}, fmt.Errorf("codec: time zone %q differs from the system's zone of that name", name)
	}
	return zone{zoneNamed, name, int64(offset)}, nil
}

// period is the rule of a location that is in force at some time.
type period struct {
	abbreviation string
	offset       int
	start, end   int64
}

func periodOf(t time.Time) period {
	abbreviation, offset := t.Zone()
	start, end := t.ZoneBounds()
	return period{abbreviation, offset, start.Unix(), end.Unix()}
}

// zoneFinder is the reverse of zoneNamer.
type zoneFinder struct {
	last zone
	loc  *time.Location
}

// in returns t in the fixed or named zone z.
func (f *zoneFinder) in(t time.Time, z zone) (time.Time, error) {
	if f.loc == nil || z != f.last {
		switch z.kind {
		case zoneFixed:
			f.loc = time.FixedZone(z.name, int(z.offset))
		case zoneNamed:
			loc, err := loadZone(z.name)
			if err != nil {
				return t, err
			}
			f.loc = loc
		default:
			return t, errMalformed
		}
		f.last = z
	}
	t = t.In(f.loc)
	if _, offset := t.Zone(); int64(offset) != z.offset {
		return t, fmt.Errorf("codec: the writer had other rules for time zone %q", z.name)
	}
	return t, nil
}

// loadedZones maps names to locations, because time.LoadLocation reads a file each time.
var loadedZones sync.Map

func loadZone(name string) (*time.Location, error) {
	cached, _ := loadedZones.Load(name)
	if loc, ok := cached.(*time.Location); ok {
		return loc, nil
	}
	name = strings.Clone(name) // or the map would hold on to the entry that name points into
	loc, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("codec: %w", err)
	}
	if loc == time.UTC || loc == time.Local {
		return nil, fmt.Errorf("codec: time zone %q only shares its name with a standard one", name)
	}
	loadedZones.Store(name, loc)
	return loc, nil
}
