package podlog

import (
	"fmt"
	"math"
	"net/url"
	"strconv"
	"time"

	"github.com/proa-run/proa/internal/node/lifecycle"
)

// options are the parameters of the log route.
type options struct {
	follow, previous, timestamps bool
	since                        time.Time
	// tailLines is negative for the whole log.
	tailLines, limitBytes int64
}

func parseOptions(query url.Values, now time.Time) (options, error) {
	o := options{tailLines: -1, limitBytes: math.MaxInt64}
	for name, values := range query {
		var err error
		switch value := values[0]; name {
		case "follow":
			o.follow, err = strconv.ParseBool(value)
		case "previous":
			o.previous, err = strconv.ParseBool(value)
		case "timestamps":
			o.timestamps, err = strconv.ParseBool(value)
		case "tailLines":
			o.tailLines, err = parseCount(value, 0)
		case "limitBytes":
			o.limitBytes, err = parseCount(value, 1)
		case "sinceTime":
			o.since, err = time.Parse(time.RFC3339, value)
		case "sinceSeconds":
			var seconds int64
			seconds, err = parseCount(value, 1)
			o.since = now.Add(-lifecycle.Seconds(seconds))
		}
		if err != nil {
			return o, fmt.Errorf("%s: %w", name, err)
		}
	}
	return o, nil
}

func parseCount(value string, least int64) (int64, error) {
	n, err := strconv.ParseInt(value, 10, 64)
	if err != nil || n < least {
		return 0, fmt.Errorf("%q is not a whole number of at least %d", value, least)
	}
	return n, nil
}
