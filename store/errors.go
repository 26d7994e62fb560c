package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
)

// Errors of a write or a Sync.
var (
	// ErrConflict means that the object, or a reservation, was not as the write expected. The cache has
	// caught up since.
	ErrConflict = errors.New("the object was changed by another write")
	// ErrUnavailable means that etcd gave no answer. A write may or may not have been made.
	ErrUnavailable = errors.New("etcd is unavailable")
	// ErrRefused means that etcd has answered no, and would again.
	ErrRefused = errors.New("etcd refused the request")
	// ErrFull means that nothing more can be stored until something is deleted.
	ErrFull = errors.New("no space is left")
	// ErrTooLarge means that the object is over MaxObjectSize, or over etcd's own limit.
	ErrTooLarge = errors.New("the object is too large to store")
)

// classify makes an error of etcd's one of ours.
func classify(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	code := status.Code(err)
	if known, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		code = known.Code()
	}
	switch {
	case errors.Is(err, rpctypes.ErrNoSpace):
		return fmt.Errorf("%w: etcd is over its quota; delete objects, or raise etcd's --quota-backend-bytes", ErrFull)
	case errors.Is(err, rpctypes.ErrRequestTooLarge), code == codes.ResourceExhausted && strings.Contains(err.Error(), "larger than max"):
		return fmt.Errorf("%w: it is over etcd's --max-request-bytes", ErrTooLarge)
	case errors.Is(err, rpctypes.ErrTooManyOps):
		return fmt.Errorf("%w: %w; give etcd a --max-txn-ops of 128 or more", ErrRefused, err)
	case code == codes.PermissionDenied, code == codes.Unauthenticated, errors.Is(err, rpctypes.ErrUserEmpty):
		return fmt.Errorf("%w: %w; let the user of --etcd-certfile read and write %s", ErrRefused, err, keyPrefix)
	case code == codes.InvalidArgument, code == codes.FailedPrecondition, code == codes.OutOfRange, code == codes.DataLoss, code == codes.Unimplemented:
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

// Retry takes a step that is safe to repeat, and takes it a few more times while etcd leaves it
// unanswered, as it does in an election. The step may give that as ErrUnavailable or as a 503.
func Retry(step func() error) error {
	return retry.OnError(retry.DefaultRetry, func(err error) bool {
		return errors.Is(err, ErrUnavailable) || apierrors.IsServiceUnavailable(err)
	}, step)
}
