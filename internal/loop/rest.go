package loop

import "time"

const (
	// restPerObject is several times what it costs to look at an object.
	restPerObject = 25 * time.Microsecond
	// smallRecount is the most objects that a pass may look at without a rest.
	smallRecount = 200
)

// Recounting is for work that looks at all of many objects when one of them changes. It puts the
// key's next pass off in proportion to their number, so that a burst of changes costs a few passes
// and not one each. The rest passes in real time, since it is processor time that it saves.
func (l *Loop[K]) Recounting(key K, objects int) {
	if objects <= smallRecount {
		return
	}
	l.resting.Store(key, false)
	time.AfterFunc(time.Duration(objects)*restPerObject, func() {
		if asked, _ := l.resting.LoadAndDelete(key); asked == true {
			l.Add(key)
		}
	})
}

// putOff reports whether key is resting, and then has it come back afterwards.
func (l *Loop[K]) putOff(key K) bool {
	return l.resting.CompareAndSwap(key, false, true) || l.resting.CompareAndSwap(key, true, true)
}
