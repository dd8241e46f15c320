package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"go.etcd.io/bbolt"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/raft/v3/raftpb"
)

// Raft keeps this many writes in its log and in memory, however large they are.
const (
	loggedWrites     = 2000
	rememberedWrites = 100
)

// member is the etcd server inside this process. It listens on nothing.
type member struct {
	etcd   *embed.Etcd
	client *clientv3.Client
}

func memberConfig(config Config) *embed.Config {
	c := embed.NewConfig()
	c.Dir = config.Dir
	c.ListenPeerUrls, c.ListenClientUrls, c.AdvertiseClientUrls = nil, nil, nil
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(etcdLogger(config.Log))
	c.QuotaBackendBytes = fileQuota(config.Quota)
	c.MaxRequestBytes = MaxObjectBytes + 1<<20
	// A Service may claim every node port.
	c.MaxTxnOps = 1 << 17
	c.SnapshotCount, c.SnapshotCatchUpEntries, c.MaxWalFiles = loggedWrites, rememberedWrites, 2
	return c
}

func startMember(ctx context.Context, config Config) (m *member, err error) {
	// etcd reports a damaged log or database by panicking.
	defer func() {
		if cause := recover(); cause != nil {
			m, err = nil, fmt.Errorf("its files are damaged: %v", cause)
		}
	}()
	if err := checkDatabase(datadir.ToBackendFileName(config.Dir)); err != nil {
		return nil, err
	}
	etcd, err := embed.StartEtcd(memberConfig(config))
	if err != nil {
		return nil, err
	}
	m = &member{etcd: etcd, client: v3client.New(etcd.Server)}
	if err = m.lead(ctx); err == nil {
		err = m.disarm(ctx)
	}
	if err != nil {
		m.stop()
		return nil, err
	}
	return m, nil
}

// checkDatabase tries the file first, because etcd opens it in a goroutine whose panic nothing can catch.
func checkDatabase(path string) error {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil
	}
	database, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return fmt.Errorf("%s cannot be read: %w", path, err)
	}
	return database.Close()
}

// lead makes the sole member hold its election now, instead of after a timeout of up to a second.
// Raft ignores the request until it has applied its membership, so it is repeated.
func (m *member) lead(ctx context.Context) error {
	server := m.etcd.Server
	self := uint64(server.MemberID())
	retry := time.NewTicker(time.Millisecond)
	defer retry.Stop()
	for {
		if server.Lead() == 0 {
			if err := server.Process(ctx, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &self, To: &self}); err != nil {
				return err
			}
		}
		select {
		case <-server.ReadyNotify():
			return nil
		case <-server.StopNotify():
			return errors.New("etcd stopped while it started")
		case <-ctx.Done():
			return ctx.Err()
		case <-retry.C:
		}
	}
}

func (m *member) stop() {
	// The client has no connection, so its only error is its own cancellation.
	_ = m.client.Close()
	m.etcd.Close()
}

func (m *member) fileSize() (size, inUse int64) {
	backend := m.etcd.Server.Backend()
	return backend.Size(), backend.SizeInUse()
}

func (m *member) defragment() error { return m.etcd.Server.Defragment() }

// disarm lifts the alarm with which etcd refuses writes once its file has been full.
func (m *member) disarm(ctx context.Context) error {
	for _, alarm := range m.etcd.Server.Alarms() {
		if alarm.Alarm != pb.AlarmType_NOSPACE {
			continue
		}
		request := &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm}
		if _, err := m.etcd.Server.Alarm(ctx, request); err != nil {
			return err
		}
	}
	return nil
}
