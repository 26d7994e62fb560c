package clustertest

import (
	"fmt"
	"testing"

	"github.com/miniplane/miniplane/cluster/internal/sabotage"
)

func TestABoundKeepsEachSortOfWrite(t *testing.T) {
	made := func(verb, name string) sabotage.Write {
		return sabotage.Write{Verb: verb, Resource: "pods", Namespace: "a", Name: name, Made: true}
	}
	run := func(generated string) []sabotage.Write {
		refused := sabotage.Write{Verb: "update", Resource: "pods", Namespace: "a", Name: "p"}
		return []sabotage.Write{made("create", "p"), refused, made("update", "p"), made("update", "p"), made("update", "p"), made("delete", generated)}
	}
	points, _ := sabotage.Points(run("q-bcdfg"), run("q-hjklm"))
	if got := fmt.Sprint(len(points), choose(points, 4)); got != "5 [create_pods_a_p_1 update_pods_a_p_2 update_pods_a_p_3 delete_pods_a_q-X_1]" {
		t.Errorf("got %s", got)
	}
}
