package etcd

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// minWaste is the least unused room in the database that is worth a pause to defragment.
const minWaste = 8 << 20

func (m *Member) sizes() (size, inUse int64) {
	if r := m.running.Load(); r != nil {
		return r.Backend().Size(), r.Backend().SizeInUse()
	}
	return 0, 0
}

// FileSize implements [Engine].
func (m *Member) FileSize() int64 {
	size, _ := m.sizes()
	return size
}

// Crowded implements [Engine].
func (m *Member) Crowded() bool {
	_, inUse := m.sizes()
	return inUse > m.config.Quota*3/4
}

// Tidy implements [Engine].
func (m *Member) Tidy(ctx context.Context) error {
	return m.with(func(r *run) error {
		size, inUse := m.sizes()
		free := freeBytes(m.config.Dir)
		if roomToRun < free && free < roomToGrow {
			// Only the log before raft's last snapshot is ever deleted.
			r.ForceSnapshot()
		}
		// Defragmenting makes a copy.
		if worthIt := size-inUse > max(inUse, minWaste) || size > m.config.Quota*3/4; worthIt && free > inUse+roomToRun {
			if err := r.Defragment(); err != nil {
				return err
			}
			m.reserve()
		}
		return r.disarm(ctx)
	})
}

// disarm lifts the alarm with which etcd refuses writes once its database has been full.
func (r *run) disarm(ctx context.Context) error {
	for _, alarm := range r.Alarms() {
		if alarm.Alarm != pb.AlarmType_NOSPACE {
			continue
		}
		request := &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm}
		if _, err := r.Alarm(ctx, request); err != nil {
			return err
		}
	}
	return nil
}
