package controlapi

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Skip calls PathSkip, and tells onTheWay of each line but the last. It returns the latest line that
// it has read, also when it fails.
func Skip(ctx context.Context, client *kube.Client, duration string, onTheWay func(SkipProgress)) (latest SkipProgress, err error) {
	response, err := client.Stream(ctx, kube.Request{Method: http.MethodPost, Path: PathSkip, Query: url.Values{"duration": {duration}}})
	if err != nil {
		return latest, err
	}
	defer response.Body.Close()
	for lines := json.NewDecoder(response.Body); ; {
		switch err := lines.Decode(&latest); {
		case err != nil:
			return latest, fmt.Errorf("the skip was cut off: %w", err)
		case latest.Error != "":
			return latest, apierrors.NewBadRequest(latest.Error)
		case latest.Done:
			return latest, nil
		}
		onTheWay(latest)
	}
}
