package wagglenats_test

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

// behaviourFiles are the stage package's tests of what callers can rely on. The
// others look inside one runtime: at its workers, cohorts, memory and diagrams.
var behaviourFiles = []string{"helpers", "batch", "cancel", "close", "flow", "nested", "order", "recovery", "steps", "stream"}

// localOnly are the tests among them that cannot hold across a network, by the
// reason. docs/cluster.md lists the same differences.
var localOnly = map[string][]string{
	"a context's values stay in their process": {
		"TestAHandlerSeesItsCallersValuesButNotItsClass", "TestAKeptContextStaysItsCallers",
	},
	"a caller cannot know at once whether an operation that it sent has begun": {
		"TestWaitingWorkEndsWithItsContextAndFreesItsPlace", "TestWhenCloseGivesUpAllThatIsLeftGetsAnError",
		"TestAnOrderedFlowStopsAtItsFirstError",
	},
	"a deadlock through a Limit or several chains of waits takes part of a lease to find": {
		"TestAWaitThatCanNeverEndFailsAtOnce/limited", "TestOfTwoStagesThatWaitForEachOtherOneFails",
	},
	"a wait for the order of Sends is not known to other nodes": {"TestAWaitThatCanNeverEndFailsAtOnce/upstream"},
	"a host does not know how long the rest of a flow takes, nor what waits to leave for it": {
		"TestUrgencyCountsAllThatRemains", "TestLingerIsCutShortByATargetADeadlineOrClose",
		"TestCallsGoInASETSOrderWhereverTheyWait/in_many_stages",
	},
	"operations that are sent together enter the host one by one, so its batches can differ": {"TestAFailedBatchFailsWholeAndIsNotRetried"},
	"a host does not know that an operation is a stream's, or of a Keyed flow": {
		"TestABreakCancelsAnItemThatWasPassedOn", "TestARetryMayFollowWhatItHasNoOrderWith",
	},
	"the test counts one runtime's goroutines, stages or records": {
		"TestAnUnusedRuntimeHasNoGoroutine", "TestStatsShowWhatWaitsRunsAndHasFinished", "TestAnOperationThatPassesItselfOnKeepsOneRecord",
		"TestAHandlersStreamKeepsToRoomAndWorkers",
	},
}

// The stage package's own test files are compiled with testdata/placement_test.go
// in the place of the constructors, so every stage in them is reached through NATS.
func TestTheStagePackagesTestsPassAgainstRemoteStages(t *testing.T) {
	t.Parallel()
	remote := strings.NewReplacer(
		"stage.Shared(", "remoteShared(", "stage.Exclusive(", "remoteExclusive(", "stage.Partitioned(", "remotePartitioned(",
		"stage.NewRuntime(", "place(t, ",
	)
	dir, stageDir := t.TempDir(), must(filepath.Abs("../stage"))
	overlay := map[string]string{}
	put := func(name, text string) {
		overlay[filepath.Join(stageDir, name)] = filepath.Join(dir, name)
		wantOK(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	for _, path := range must(filepath.Glob(filepath.Join(stageDir, "*_test.go"))) {
		overlay[path] = ""
	}
	for _, name := range behaviourFiles {
		name += "_test.go"
		put(name, remote.Replace(string(must(os.ReadFile(filepath.Join(stageDir, name))))))
	}
	put("placement_test.go", string(must(os.ReadFile("testdata/placement_test.go"))))
	overlayFile := filepath.Join(dir, "overlay.json")
	wantOK(t, os.WriteFile(overlayFile, must(json.Marshal(map[string]any{"Replace": overlay})), 0o600))

	skip := strings.Join(slices.Concat(slices.Collect(maps.Values(localOnly))...), "|")
	args := []string{"test", "-v", "-vet=off", "-count=1", "-timeout=3m", "-overlay=" + overlayFile, "-skip=" + skip}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	out, err := exec.CommandContext(t.Context(), "go", append(args, stageDir)...).CombinedOutput()
	passed := strings.Count(string(out), "\n--- PASS")
	if err != nil || passed < 50 {
		t.Fatalf("%d passed: %v\n%s", passed, err, out)
	}
	t.Logf("%d tests passed", passed)
}
