package outcome_test

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/matrix-connector/operator/controllers/outcome"
)

func TestEachKindOfErrorHasItsConditionsAndItsRetry(t *testing.T) {
	conditions := outcome.Conditions{List: new([]metav1.Condition), Generation: 1}
	for _, step := range []struct {
		err              error
		abnormal, text   string
		polls, backsOff  bool
		warningsToRecord int
	}{
		{err: outcome.Wait("Late", "late"), abnormal: "Reconciling", text: "late"},
		{err: outcome.Stall("Wrong", "wrong"), abnormal: "Stalled", text: "wrong", warningsToRecord: 1},
		{err: outcome.StallAndPoll("Wrong", "still"), abnormal: "Stalled", text: "still", polls: true},
		{err: errors.New("port 1 refused"), abnormal: "Reconciling", text: "port 1 refused", backsOff: true},
		{err: errors.New("port 2 refused"), abnormal: "Reconciling", text: "port 1 refused", backsOff: true},
	} {
		before := append([]metav1.Condition(nil), *conditions.List...)
		result, err := conditions.NotReady(step.err)
		got := map[string]string{}
		for _, condition := range *conditions.List {
			got[condition.Type] = string(condition.Status) + " " + condition.Message
		}
		if diff := cmp.Diff(map[string]string{"Ready": "False " + step.text, step.abnormal: "True " + step.text}, got); diff != "" {
			t.Errorf("%v: %s", step.err, diff)
		}
		if !result.IsZero() != step.polls || (err != nil) != step.backsOff || len(outcome.NewWarnings(before, *conditions.List)) != step.warningsToRecord {
			t.Errorf("%v gave %+v, %v and the warnings %v", step.err, result, err, outcome.NewWarnings(before, *conditions.List))
		}
	}
}
