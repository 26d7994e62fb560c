package play

import (
	"reflect"
	"testing"
	"time"
)

func TestHealthTellsALossFromAWait(t *testing.T) {
	type moment struct{ second, serving, wanted int }
	for name, c := range map[string]struct {
		moments []moment
		mayEnd  bool
		want    Health
	}{
		"a start and a scale-up are brief waits": {moments: []moment{{0, 0, 2}, {2, 2, 2}, {100, 2, 4}, {130, 4, 4}}, want: Health{Least: 2, Most: 4}},
		"a slow start is no outage":              {moments: []moment{{0, 0, 2}, {90, 2, 2}}, want: Health{Least: 2, Most: 2, Short: Spells{{0, 90}}, Worst: &Strength{0, 2}}},
		"nor is a return from zero":              {moments: []moment{{0, 1, 1}, {10, 0, 0}, {20, 0, 1}, {22, 1, 1}}, want: Health{Most: 1}},
		"nor the gap between a Job's pods":       {moments: []moment{{0, 1, 1}, {10, 0, 1}, {12, 1, 1}}, mayEnd: true, want: Health{Least: 1, Most: 1}},
		"a brief loss counts": {
			moments: []moment{{0, 2, 2}, {10, 1, 2}, {11, 0, 2}, {13, 2, 2}},
			want:    Health{Least: 2, Most: 2, Short: Spells{{10, 13}}, Down: Spells{{11, 13}}, Worst: &Strength{0, 2}},
		},
		"a loss may last": {
			moments: []moment{{0, 1, 1}, {500, 0, 1}},
			want:    Health{Least: 1, Most: 1, Short: Spells{{500, 600}}, Down: Spells{{500, 600}}, Worst: &Strength{0, 1}},
		},
		"never up": {
			moments: []moment{{570, 0, 3}},
			want:    Health{Least: 3, Most: 3, Short: Spells{{570, 600}}, Down: Spells{{570, 600}}, Worst: &Strength{0, 3}, NeverUp: true},
		},
	} {
		log := healthLog{}
		for _, m := range c.moments {
			log.observe(time.Duration(m.second)*time.Second, map[string]headcount{"": {Strength{m.serving, m.wanted}, c.mayEnd}})
		}
		if got := log.finish(10 * time.Minute); !reflect.DeepEqual(got, []Health{c.want}) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
