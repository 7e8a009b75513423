version: 2
global:
  server_name: {{.ServerName}}
  private_key: signing.key
  disable_federation: true
  cache: {max_size_estimated: 32mb, max_age: 1h}
  jetstream: {storage_path: ./}
app_service_api:
  config_files:
  {{- range .Registrations}}
    - registrations/{{.Name}}
  {{- end}}
client_api:
  registration_disabled: true
  guests_disabled: true
  registration_shared_secret: {{.SharedSecret}}
  rate_limiting: {enabled: false}
federation_api:
  database: {connection_string: "file:federation.db"}
key_server:
  database: {connection_string: "file:keys.db"}
media_api:
  database: {connection_string: "file:media.db"}
  base_path: ./media
  max_file_size_bytes: 52428800
mscs:
  database: {connection_string: "file:mscs.db"}
relay_api:
  database: {connection_string: "file:relay.db"}
room_server:
  database: {connection_string: "file:rooms.db"}
sync_api:
  database: {connection_string: "file:sync.db"}
user_api:
  account_database: {connection_string: "file:accounts.db"}
  bcrypt_cost: 4
logging:
  - {type: std, level: warn}
