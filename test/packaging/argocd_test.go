//go:build packaging

package packaging

import (
	"os"
	"testing"

	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/yaml"

	"github.com/matrix-connector/operator/api/v1alpha1"
)

func TestArgoCDHealthAgreesWithKstatus(t *testing.T) {
	text, err := os.ReadFile(root + "config/argocd/health.yaml")
	must(t, err)
	var patch corev1.ConfigMap
	must(t, yaml.Unmarshal(text, &patch))
	healthOf := map[status.Status]string{
		status.CurrentStatus: "Healthy", status.FailedStatus: "Degraded",
		status.InProgressStatus: "Progressing", status.TerminatingStatus: "Progressing",
	}

	for _, kind := range []string{"Agent", "MatrixConnector"} {
		script := patch.Data["resource.customizations.health."+v1alpha1.GroupVersion.Group+"_"+kind]
		seen := map[status.Status]bool{}
		for _, state := range everyState() {
			content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(state)
			must(t, err)
			object := &unstructured.Unstructured{Object: content}
			object.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
			verdict, err := status.Compute(object)
			must(t, err)
			seen[verdict.Status] = true
			if got := argoHealth(t, script, object); got != healthOf[verdict.Status] {
				t.Errorf("%s: Argo CD says %s and kstatus %s of %+v", kind, got, verdict.Status, state.Status)
			}
		}
		if len(seen) != len(healthOf) {
			t.Errorf("only the verdicts %v were tried", seen)
		}
	}
}

// everyState returns a resource for each mix of what a health check reads. Both kinds have the same.
func everyState() []*v1alpha1.Agent {
	lists := [][]metav1.Condition{nil}
	for _, kind := range []string{v1alpha1.ConditionReconciling, v1alpha1.ConditionReady, v1alpha1.ConditionStalled, v1alpha1.ConditionRoomsJoined} {
		var longer [][]metav1.Condition
		for _, list := range lists {
			if kind != v1alpha1.ConditionReady {
				longer = append(longer, list)
			}
			for _, value := range []metav1.ConditionStatus{metav1.ConditionTrue, metav1.ConditionFalse, metav1.ConditionUnknown} {
				longer = append(longer, append(list[:len(list):len(list)], metav1.Condition{Type: kind, Status: value, Message: kind}))
			}
		}
		lists = longer
	}

	states := []*v1alpha1.Agent{{ObjectMeta: metav1.ObjectMeta{Generation: 1}, Status: v1alpha1.AgentStatus{ObservedGeneration: -1}}}
	for _, conditions := range lists {
		for _, metadata := range []metav1.ObjectMeta{{Generation: 1}, {Generation: 2}, {Generation: 1, DeletionTimestamp: new(metav1.Now())}} {
			states = append(states, &v1alpha1.Agent{ObjectMeta: metadata, Status: v1alpha1.AgentStatus{ObservedGeneration: 1, Conditions: conditions}})
		}
	}
	return states
}

// argoHealth runs a script on Argo CD's interpreter, which by default has no string or math library.
func argoHealth(t *testing.T, script string, object *unstructured.Unstructured) string {
	t.Helper()
	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	lua.OpenBase(state)
	state.SetGlobal("obj", toLua(state, object.Object))
	must(t, state.DoString(script))
	return state.GetField(state.Get(-1), "status").String()
}

func toLua(state *lua.LState, value any) lua.LValue {
	table := state.NewTable()
	switch value := value.(type) {
	case string:
		return lua.LString(value)
	case int64:
		return lua.LNumber(value)
	case []any:
		for _, item := range value {
			table.Append(toLua(state, item))
		}
	case map[string]any:
		for key, item := range value {
			table.RawSetString(key, toLua(state, item))
		}
	default:
		return lua.LNil
	}
	return table
}
