apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata: {name: least}
spec:
  homeserver: {url: "http://synapse.matrix.svc:8008", serverName: example.org}
---
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata: {name: most}
spec:
  homeserver:
    url: https://matrix.example.org/prefix/
    serverName: example.org
    caBundle: {name: roots, key: ca.crt}
  appservice:
    userPrefix: _bot_
    url: https://push.example.org
    existingSecret: tokens
    secretTemplate: {labels: {a: b}, annotations: {c: d}}
  mcp:
    protocol: Legacy
    allowedHosts: [mcp.example.org]
    allowedOrigins: ["https://app.example.org", "https://*.example.org"]
  allowedAgents:
    - namespaces: {from: Same}
      rooms: ["*"]
    - namespaces: {from: Selector, selector: {matchLabels: {team: a}}}
      rooms: ["#team-a-*:example.org"]
    - namespaces: {from: All}
      rooms: ["#lobby:example.org"]
  storage: {size: 2Gi, storageClassName: fast, retention: 24h, reclaimPolicy: Delete}
  expose:
    mcp:
      hostname: mcp.example.org
      httpRoute: {parentRefs: [{name: gateway, namespace: edge}]}
    appservice:
      hostname: push.example.org
      ingress: {className: nginx, tlsSecret: push-tls}
  podTemplate:
    spec:
      containers:
        - name: connector
          resources: {limits: {memory: 256Mi}}
---
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata: {name: least}
spec:
  connectorRef: {name: least}
---
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: most
  annotations: {matrixconnector.dev/rotate: "1"}
spec:
  connectorRef: {name: most, namespace: matrix}
  displayName: Helper
  rooms:
    - {room: "#ops:example.org", access: ReadWrite, deliver: Threads}
    - {room: "!id:example.org", access: Read, deliver: All}
    - {room: "!IdOfVersion12", access: Write, deliver: None}
    - {room: "#secret:example.org", access: None, deliver: Mentions}
  invitesFrom: ["@alice:example.org", "@*:example.org", team-a/*, least]
  senders: ["*"]
  mayInvite: ["@*:example.org"]
  tools: [matrix_next_event, matrix_ack_event, matrix_send_message, matrix_reply, matrix_list_rooms, matrix_create_room,
          matrix_read_history, matrix_react, matrix_edit_message, matrix_delete_message, matrix_set_typing,
          matrix_send_file, matrix_get_file]
  confirm: [matrix_create_room]
  extraEvents: [Reaction, Membership]
  limits: {sendsPerMinute: 60, burst: 5, agentTurns: 0, pending: 1000}
  token:
    secretName: helper-token
    overlap: 0s
    secretTemplate: {labels: {a: b}, annotations: {c: d}}
  suspend: true
---
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata: {name: brings-a-token}
spec:
  connectorRef: {name: least}
  tools: ["*"]
  token: {existingSecret: own-token}
---
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata: {name: projected}
spec:
  connectorRef: {name: least}
  serviceAccountName: helper
