// Package timezone describes a time's location so that another process can find the same one.
package timezone

import (
	"fmt"
	"reflect"
	"sync"
	"time"
)

// A Kind says how a location is found. The numbers are stored in entries, so they must not change.
type Kind int64

const (
	// UTC is time.UTC.
	UTC Kind = iota
	// Local is the reader's time.Local, whatever the writer's was.
	Local
	// Fixed is the result of time.FixedZone.
	Fixed
	// Named is the result of time.LoadLocation.
	Named
)

// A Zone is a time's location in a form that can be stored. Name and Offset are empty for UTC and Local.
type Zone struct {
	Kind Kind
	Name string
	// Offset is in seconds east of UTC. For a named zone it reveals a reader that has other rules for the name.
	Offset int64
}

// Of describes the location of t. It fails for a location that cannot be found again from a description.
func Of(t time.Time) (Zone, error) {
	location := t.Location()
	switch location {
	case time.UTC:
		return Zone{Kind: UTC}, nil
	case time.Local:
		return Zone{Kind: Local}, nil
	}
	name := location.String()
	abbreviation, offset := t.Zone()
	// Package time has no way to ask whether a location is fixed. If this comparison ever stops matching, the
	// location is treated as a named one and checked below.
	if abbreviation == name && reflect.DeepEqual(location, time.FixedZone(name, offset)) {
		return Zone{Fixed, name, int64(offset)}, nil
	}
	named, err := load(name)
	if err != nil {
		return Zone{}, err
	}
	if ruleAt(t) != ruleAt(t.In(named)) {
		return Zone{}, fmt.Errorf("time zone %q differs from the system's zone of that name", name)
	}
	return Zone{Named, name, int64(offset)}, nil
}

// In returns t in the zone. It fails if this process does not know the zone, or has other rules for it.
func (z Zone) In(t time.Time) (time.Time, error) {
	switch z.Kind {
	case UTC:
		return t.UTC(), nil
	case Local:
		return t.Local(), nil
	case Fixed:
		return t.In(time.FixedZone(z.Name, int(z.Offset))), nil
	case Named:
		location, err := load(z.Name)
		if err != nil {
			return t, err
		}
		t = t.In(location)
		if _, offset := t.Zone(); int64(offset) != z.Offset {
			return t, fmt.Errorf("the writer had other rules for time zone %q", z.Name)
		}
		return t, nil
	}
	return t, fmt.Errorf("unknown kind of time zone %d", z.Kind)
}

// A rule is the offset that a location has during some period.
type rule struct {
	abbreviation string
	offset       int
	start, end   int64
}

func ruleAt(t time.Time) rule {
	abbreviation, offset := t.Zone()
	start, end := t.ZoneBounds()
	return rule{abbreviation, offset, start.Unix(), end.Unix()}
}

// loaded maps names to locations, because time.LoadLocation reads a file each time.
var loaded sync.Map

func load(name string) (*time.Location, error) {
	if location, ok := loaded.Load(name); ok {
		return location.(*time.Location), nil
	}
	location, err := time.LoadLocation(name)
	if err != nil {
		return nil, err
	}
	if location == time.UTC || location == time.Local {
		return nil, fmt.Errorf("time zone %q only shares its name with a standard one", name)
	}
	loaded.Store(name, location)
	return location, nil
}
