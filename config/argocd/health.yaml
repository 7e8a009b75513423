# Gives Argo CD the verdicts that kstatus gives Flux. Merge it into the ConfigMap argocd-cm.
data:
  resource.customizations.health.matrixconnector.dev_MatrixConnector: &health |
    if obj.metadata.deletionTimestamp ~= nil then
      return {status = "Progressing", message = "Being deleted"}
    end
    local health = {status = "Progressing", message = "Waiting for the operator"}
    if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
      return health
    end
    for _, condition in ipairs(obj.status.conditions or {}) do
      local holds = condition.status == "True"
      if condition.type == "Reconciling" and holds then
        return {status = "Progressing", message = condition.message}
      elseif condition.type == "Stalled" and holds then
        return {status = "Degraded", message = condition.message}
      elseif condition.type == "Ready" then
        health = {status = holds and "Healthy" or "Progressing", message = condition.message}
      end
    end
    return health
  resource.customizations.health.matrixconnector.dev_Agent: *health
