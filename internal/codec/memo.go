package codec

import (
	"sync"
	"sync/atomic"

	"k8s.io/utils/ptr"
)

// Memo is where an object that never changes may keep its protobuf message. The zero Memo is empty.
type Memo struct{ kept atomic.Pointer[kept] }

// kept lies apart from its Memo, so that [Memos] keeps no object alive.
type kept struct{ message atomic.Pointer[[]byte] }

// Memos bounds the bytes in all of them. The oldest go first.
type Memos struct {
	Bytes int

	mu    sync.Mutex
	queue []*kept
	held  int
}

func (m *Memo) message() []byte {
	if m == nil || m.kept.Load() == nil {
		return nil
	}
	return ptr.Deref(m.kept.Load().message.Load(), nil)
}

// Size returns the length of an object's message. memo may be nil.
func (m *Memo) Size(obj Message) int {
	if message := m.message(); message != nil {
		return len(message)
	}
	return obj.Size()
}

// Marshal returns an object's message, which must not be changed. memo may be nil.
func (all *Memos) Marshal(obj Message, memo *Memo) ([]byte, error) {
	if message := memo.message(); message != nil {
		return message, nil
	}
	message, err := obj.Marshal()
	if err != nil || memo == nil {
		return message, err
	}
	k := &kept{}
	k.message.Store(&message)
	memo.kept.Store(k)
	all.mu.Lock()
	defer all.mu.Unlock()
	for all.queue, all.held = append(all.queue, k), all.held+len(message); all.held > all.Bytes; all.queue = all.queue[1:] {
		all.held -= len(*all.queue[0].message.Swap(nil))
	}
	return message, nil
}
