package sql

import "strings"

// Clock reports whether the server may take the string s for the current time, or for the local time zone
// of the machine. Prose that only contains such a word does not count.
func Clock(s string, f Family) bool {
	switch f {
	case PostgreSQL:
		return postgresClock(s)
	case SQLite:
		s, _, _ = strings.Cut(s, "\x00")
		s = strings.TrimSpace(s)
		return len(s) <= len("subsecond") && sqliteClockWords[Lower(s)]
	}
	return false
}

// clockBelow has the number of arguments below which a function reads the clock.
var clockBelow = [...]map[string]int{
	MySQL:      {"unix_timestamp": 1},
	PostgreSQL: {"age": 2},
	SQLite:     {"date": 1, "time": 1, "datetime": 1, "julianday": 1, "unixepoch": 1, "strftime": 2},
}

// makesTimeOfDay reports whether an identifier names a time without a date, or a function that returns one.
func makesTimeOfDay(t Token, f Family) bool {
	name := t.Text
	if t.Kind == Quoted {
		name = name[1 : len(name)-1]
	}
	var buf [maxKeyword]byte
	switch string(foldInto(&buf, name)) {
	case "time":
		return f != SQLite
	case "timetz", "_timetz", "timezone":
		return f == PostgreSQL
	case "maketime", "sec_to_time", "timediff", "addtime", "subtime", "str_to_date":
		return f == MySQL
	}
	return false
}

var sqliteClockWords = setOf("now localtime utc subsec subsecond")

// dateWords may stand beside a clock word in a date: fillers, units, days, months, and the time zones that
// isDateWord does not know by their form.
var dateWords = setOf(`at on t z am pm ad bc dst allballs epoch infinity j jd julian y m d h mm s
	sun sunday mon monday tue tues tuesday wed weds wednesday thu thur thurs thursday fri friday sat saturday
	jan january feb february mar march apr april may jun june jul july aug august sep sept september oct october
	nov november dec december
	acsst acwst aesst almst anast aqtst awsst azost bra cetdst chadt chast chost cuba easst eetdst egypt eire
	factory gb greenwich hongkong hovst iceland iran irkst israel jamaica japan krast kwajalein libya localtime
	magst mesz metdst mez msd msk navajo novst nz omsst petst poland portugal posixrules prc roc rok sakst samst
	singapore turkey ulast universal utc vlast wetdst wib wita yakst yekst zulu`)

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// postgresClock judges each element of an array, range or row by itself. Their parsers drop quotes and
// backslashes, even inside a word.
func postgresClock(s string) bool {
	if !strings.ContainsAny(s, "wWyY") {
		return false
	}
	_, s = leading(s, isSpace)
	if s == "" || strings.IndexByte("{[(", s[0]) < 0 {
		return clockDate(s)
	}
	s = unquoteElements.Replace(s)
	for element := range strings.SplitSeq(s, ",") {
		if clockDate(element) {
			return true
		}
	}
	return false
}

var unquoteElements = strings.NewReplacer(`"`, "", `\`, "")

// clockDate reports whether s has a clock word, and no word that a date cannot have.
func clockDate(s string) (found bool) {
	for s != "" {
		var word string
		_, s = leading(s, func(c byte) bool { return !isLetter(c) })
		word, s = leading(s, isLetter)
		switch {
		case equalFold(word, "now"), equalFold(word, "today"), equalFold(word, "tomorrow"), equalFold(word, "yesterday"):
			found = true
		case word == "", isDateWord(word) && !strings.HasPrefix(s, "/"):
		case s != "" && inZone(s[0]) && !strings.HasPrefix(s, ". "):
			_, s = leading(s, inZone) // the rest of a zone such as America/Port-au-Prince
		default:
			return false
		}
	}
	return found
}

func inZone(c byte) bool { return isLetter(c) || isDigit(c) || strings.IndexByte("/+-_.:", c) >= 0 }

// isDateWord takes any short word that ends in T for a zone, since each zone's history adds abbreviations.
func isDateWord(word string) bool {
	var buf [maxKeyword]byte
	folded := foldInto(&buf, word)
	return len(folded) <= 4 && folded[len(folded)-1] == 't' || dateWords[string(folded)]
}
