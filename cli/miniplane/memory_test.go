package miniplane

import "testing"

func TestALargerHeapNeverHasALowerGoal(t *testing.T) {
	var goal int64
	for live := int64(1 << 20); live < 8<<30; live += 1 << 20 {
		grows := room(heap{live, live / 2})
		if live+grows < goal || grows < live/4 {
			t.Fatalf("%d MiB may grow by %d MiB", live>>20, grows>>20)
		}
		goal = live + grows
	}
}

func TestLargeValuesEarnNoRoom(t *testing.T) {
	if grows := room(heap{live: 1 << 30, scanned: 10 << 20}); grows != smallRoom {
		t.Errorf("it may grow by %d MiB", grows>>20)
	}
}
