package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/cluster/clustertest"
)

// A bug takes the place of the reconciler for some Websites. Each works as long as nothing goes wrong.
type bug struct {
	reconcile func(ctx context.Context, r reconciler, site *Website) (handled bool, err error)
	// failures are the subtests that must fail, and no others, and finding is what each must say.
	failures []string
	finding  string
}

var bugs = map[string]bug{
	"status-before-the-work": {
		func(ctx context.Context, r reconciler, site *Website) (bool, error) {
			if site.DeletionTimestamp != nil {
				return false, nil
			}
			if controllerutil.AddFinalizer(site, finalizer) {
				return true, r.Update(ctx, site)
			}
			if site.Status.Available == site.Spec.Replicas {
				return true, nil
			}
			site.Status.Available = site.Spec.Replicas
			if err := r.Status().Update(ctx, site); err != nil {
				return true, err
			}
			deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: site.Namespace, Name: site.Name}}
			_, err := controllerutil.CreateOrUpdate(ctx, r.Client, deployment, func() error { return r.shape(deployment, site) })
			return true, err
		},
		[]string{"update_websites_default_shop_status_1_lost-reply", "update_websites_default_shop_status_1_crash", "create_deployments_default_shop_1_fails"},
		"Deployment.apps default/shop is missing",
	},
	"finalizer-before-the-clean-up": {
		func(ctx context.Context, r reconciler, site *Website) (bool, error) {
			if site.DeletionTimestamp == nil {
				return false, nil
			}
			controllerutil.RemoveFinalizer(site, finalizer)
			if err := r.Update(ctx, site.DeepCopyObject().(*Website)); err != nil {
				return true, err
			}
			return true, r.list(ctx, site)
		},
		[]string{"update_websites_default_shop_2_lost-reply", "update_websites_default_shop_2_crash", "update_configmaps_kube-public_websites_1_fails"},
		`ConfigMap kube-public/websites: data.default.shop is "nginx:1", and should be absent`,
	},
	"child-under-a-generated-name": {
		func(ctx context.Context, r reconciler, site *Website) (bool, error) {
			if site.Annotations["deployment"] != "" {
				return true, nil
			}
			deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: site.Namespace, GenerateName: site.Name + "-"}}
			if err := r.shape(deployment, site); err != nil {
				return true, err
			}
			if err := r.Create(ctx, deployment); err != nil {
				return true, err
			}
			site.Annotations = map[string]string{"deployment": deployment.Name}
			return true, r.Update(ctx, site)
		},
		[]string{"create_deployments_default_shop-X_1_lost-reply", "create_deployments_default_shop-X_1_crash", "update_websites_default_shop_1_fails"},
		"Deployment.apps default/shop-*: there are 2, and should be 1",
	},
}

// TestAPlantedBug fails, and runs only in the process that explore starts.
func TestAPlantedBug(t *testing.T) {
	name := os.Getenv("PLANTED_BUG")
	if name == "" {
		t.Skip("other tests run this")
	}
	trial := clustertest.Trial{
		Options: options,
		Operator: func(ctx context.Context, c *cluster.Cluster, config *rest.Config) error {
			return run(ctx, config, settingsFor(c), func(api client.Client) reconcile.Reconciler {
				return planted{reconciler{api, c.Clock()}, bugs[name]}
			})
		},
		Workload: func(t testing.TB, c *cluster.Cluster) {
			apply(t, c, website("shop", "image: nginx:1"))
			if strings.HasPrefix(name, "finalizer") {
				check(t, connect(t, c).Delete(t.Context(), get(t, c, "default", "shop", &Website{})))
			}
		},
	}
	if misuse, ok := misuses[name]; ok {
		misuse.spoil(&trial)
	}
	clustertest.Explore(t, trial)
}

// explore returns the output of TestAPlantedBug, which must fail.
func explore(t *testing.T, name, subtest string) string {
	command := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^TestAPlantedBug$/"+subtest)
	command.Env = append(os.Environ(), "PLANTED_BUG="+name)
	output, err := command.CombinedOutput()
	if err == nil {
		t.Errorf("it passes:\n%s", output)
	}
	return string(output)
}

// misuses are trials that could pass for the wrong reason, and what each must be told.
var misuses = map[string]struct {
	spoil func(*clustertest.Trial)
	told  string
}{
	"no-writes": {func(trial *clustertest.Trial) { trial.Workload = func(testing.TB, *cluster.Cluster) {} }, "has made no write"},
	"another-config": {func(trial *clustertest.Trial) {
		trial.Operator = func(ctx context.Context, c *cluster.Cluster, _ *rest.Config) error {
			return operator(ctx, c, c.RESTConfig())
		}
	}, "does it use the config that it is given"},
	"no-informer": {func(trial *clustertest.Trial) {
		trial.Operator = func(ctx context.Context, c *cluster.Cluster, config *rest.Config) error {
			s := settingsFor(c)
			s.cache.NewInformer = nil
			return run(ctx, config, s, func(api client.Client) reconcile.Reconciler { return reconciler{api, c.Clock()} })
		}
	}, "without Cluster.NewInformer"},
	"a-controller-without-a-queue": {func(trial *clustertest.Trial) {
		trial.Operator = func(ctx context.Context, c *cluster.Cluster, config *rest.Config) error {
			s := settingsFor(c)
			other, err := controller.NewUnmanaged("other", controller.Options{Reconciler: reconciler{}, NewQueue: s.controller.NewQueue, SkipNameValidation: new(true)})
			if err != nil {
				return err
			}
			go func() { _ = other.Start(ctx) }()
			s.controller.NewQueue = nil
			return run(ctx, config, s, func(api client.Client) reconcile.Reconciler { return reconciler{api, c.Clock()} })
		}
		trial.Workload = func(t testing.TB, c *cluster.Cluster) {
			apply(t, c, website("shop", "image: nginx:1"))
			check(t, wait.PollUntilContextCancel(t.Context(), 10*time.Millisecond, true, func(context.Context) (bool, error) {
				return len(get(t, c, "default", "shop", &Website{}).Finalizers) > 0, nil
			}))
		}
	}, "has no queue from cluster.NewQueue"},
	"a-surplus-that-expires": {func(trial *clustertest.Trial) {
		trial.MaxRuns = 3
		trial.Operator = func(ctx context.Context, c *cluster.Cluster, config *rest.Config) error {
			return run(ctx, config, settingsFor(c), func(api client.Client) reconcile.Reconciler {
				return planted{reconciler{api, c.Clock()}, bug{reconcile: migrate}}
			})
		}
	}, "--- FAIL: TestAPlantedBug/create_jobs_default_migrate-X_1_crash"},
	"no-start": {func(trial *clustertest.Trial) {
		trial.Operator = func(context.Context, *cluster.Cluster, *rest.Config) error { return errors.New("no licence") }
	}, "the operator has ended before its context did: no licence"},
}

// migrate makes a Job, which is deleted within minutes, and then notes that it has.
func migrate(ctx context.Context, r reconciler, site *Website) (bool, error) {
	if site.Annotations["migrated"] != "" {
		return true, nil
	}
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: site.Namespace, GenerateName: "migrate-"}}
	job.Spec.TTLSecondsAfterFinished = new(int32(60))
	job.Spec.Template.Spec = corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "a", Image: "a"}}}
	if err := r.Create(ctx, job); err != nil {
		return true, err
	}
	site.Annotations = map[string]string{"migrated": "yes"}
	return true, r.Update(ctx, site)
}

func TestAnOperatorMayTakeItsTimeToRecover(t *testing.T) {
	t.Parallel()
	clustertest.Explore(t, clustertest.Trial{
		Options: options, MaxRuns: 3,
		Operator: func(ctx context.Context, c *cluster.Cluster, config *rest.Config) error {
			return run(ctx, config, settingsFor(c), func(api client.Client) reconcile.Reconciler {
				return reconcile.Func(func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
					if _, err := (reconciler{api, c.Clock()}).Reconcile(ctx, request); err != nil {
						return ctrl.Result{RequeueAfter: 30 * time.Second}, nil
					}
					return ctrl.Result{}, nil
				})
			})
		},
		Workload: func(t testing.TB, c *cluster.Cluster) { apply(t, c, website("shop", "image: nginx:1")) },
	})
}

func TestExploreDoesNotPassForTheWrongReason(t *testing.T) {
	t.Parallel()
	for name, misuse := range misuses {
		if output := explore(t, name, ""); !strings.Contains(output, misuse.told) {
			t.Errorf("%s is not told %q:\n%s", name, misuse.told, output)
		}
	}
}

type planted struct {
	reconciler
	bug bug
}

func (p planted) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	site := &Website{}
	if err := p.Get(ctx, request.NamespacedName, site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if handled, err := p.bug.reconcile(ctx, p.reconciler, site); handled {
		return ctrl.Result{}, err
	}
	return p.reconciler.Reconcile(ctx, request)
}

func TestExploreFindsEachPlantedBug(t *testing.T) {
	t.Parallel()
	ran := regexp.MustCompile(`--- \w+: TestAPlantedBug/`)
	for name, bug := range bugs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			output := explore(t, name, "")
			if strings.Count(output, "--- FAIL: TestAPlantedBug/") != len(bug.failures) || strings.Count(output, bug.finding) != len(bug.failures) {
				t.Errorf("%d runs should fail with %q:\n%s", len(bug.failures), bug.finding, output)
			}
			for _, subtest := range bug.failures {
				if !strings.Contains(output, "--- FAIL: TestAPlantedBug/"+subtest+" ") {
					t.Errorf("%s should fail:\n%s", subtest, output)
				}
			}

			alone := explore(t, name, bug.failures[1])
			for _, want := range []string{"the write: ", "the fault: the operator crashes", bug.finding, "the trace:", "--> here comes the", "website/shop"} {
				if !strings.Contains(alone, want) || len(ran.FindAllString(alone, -1)) != 1 {
					t.Fatalf("one run alone should fail with %q:\n%s", want, alone)
				}
			}
		})
	}
}
