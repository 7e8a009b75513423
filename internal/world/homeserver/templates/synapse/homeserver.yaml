server_name: {{.ServerName}}
signing_key_path: signing.key
report_stats: false
listeners:
  - port: {{.Port}}
    bind_addresses: [127.0.0.1]
    type: http
    resources: [{names: [client]}]
database: {name: sqlite3, args: {database: homeserver.db}}
media_store_path: media
app_service_config_files: [{{range .Registrations}}"registrations/{{.Name}}", {{end}}]
registration_shared_secret: {{.SharedSecret}}
macaroon_secret_key: {{.SharedSecret}}
bcrypt_rounds: 4
presence: {enabled: false}

federation_domain_whitelist: []
trusted_key_servers: []

rc_message: &unlimited {per_second: 10000, burst_count: 10000}
rc_registration: *unlimited
rc_room_creation: *unlimited
rc_media_create: *unlimited
rc_key_requests: *unlimited
rc_admin_redaction: *unlimited
rc_joins_per_room: *unlimited
rc_joins: {local: *unlimited, remote: *unlimited}
rc_invites: {per_room: *unlimited, per_user: *unlimited, per_issuer: *unlimited}
rc_login: {address: *unlimited, account: *unlimited, failed_attempts: *unlimited}
