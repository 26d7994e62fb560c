package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// An etcd over its quota raises an alarm, and refuses every put until someone disarms that. The quota
// is on its file, which only defragmenting makes smaller.

func (*External) room(int, purpose) error { return nil } // etcd says so itself

func (e *External) full(ctx context.Context) bool {
	alarms, err := e.spaceAlarms(ctx)
	return err == nil && len(alarms) > 0 // the next write that is refused has it asked again
}

func (e *External) spaceAlarms(ctx context.Context) ([]*pb.AlarmMember, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := e.client.AlarmList(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(response.Alarms, func(a *pb.AlarmMember) bool { return a.Alarm != pb.AlarmType_NOSPACE }), nil
}

func (*External) upkeep() bool { return false }

// reclaim disarms the alarm whatever has been gained: if that is too little, etcd raises it again.
func (e *External) reclaim(ctx context.Context, revision int64) error {
	alarms, err := e.spaceAlarms(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, reclaimTimeout)
	defer cancel()
	if revision != e.reclaimed {
		if err := compact(ctx, e, revision, clientv3.WithCompactPhysical()); err != nil {
			return err
		}
		for _, server := range e.client.Endpoints() { // one at a time, as each answers nothing meanwhile
			err = errors.Join(err, e.defragment(ctx, server))
		}
		if err == nil {
			e.reclaimed = revision
		}
	}
	for _, alarm := range alarms {
		_, failure := e.client.AlarmDisarm(ctx, (*clientv3.AlarmMember)(alarm))
		err = errors.Join(err, failure)
	}
	return err
}

func (e *External) defragment(ctx context.Context, server string) error {
	asking, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := e.client.Status(asking, server) // so as not to wait long for one that is down
	if err == nil {
		_, err = e.client.Defragment(ctx, server)
	}
	if err != nil {
		return fmt.Errorf("defragmenting %s: %w", server, err)
	}
	return nil
}
