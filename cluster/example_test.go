package cluster_test

import (
	"context"
	"fmt"
	"log"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	batchv1 "k8s.io/client-go/kubernetes/typed/batch/v1"

	"github.com/miniplane/miniplane/cluster"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Hours of a CronJob pass in a moment.
func Example() {
	ctx := context.Background()
	c, err := cluster.Start(ctx, cluster.Options{Nodes: 1, Paused: true})
	check(err)
	defer c.Stop()

	check(c.ApplyYAML(ctx, `
apiVersion: batch/v1
kind: CronJob
metadata: {name: report}
spec:
  schedule: "30 * * * *"
  successfulJobsHistoryLimit: 10
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: report, image: report}]
`))
	check(c.Skip(ctx, 3*time.Hour))

	jobs, err := batchv1.NewForConfigOrDie(c.RESTConfig()).Jobs("default").List(ctx, metav1.ListOptions{})
	check(err)
	for _, job := range jobs.Items {
		fmt.Println("done at", job.Status.CompletionTime.UTC().Format(time.TimeOnly))
	}
	// Output:
	// done at 00:30:01
	// done at 01:30:01
	// done at 02:30:01
}
