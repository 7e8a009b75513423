//go:build goolm

package matrix

import (
	"context"
	"fmt"
	"net/http"

	"maunium.net/go/mautrix"
	"maunium.net/go/mautrix/id"
)

// addDevice makes a device on the homeserver. Since Matrix 1.17 (MSC4190) that needs no login, and so
// gives no access token.
func (u User) addDevice(ctx context.Context, deviceID string) (accessToken string, err error) {
	err = u.write(ctx, http.MethodPut, path{"v3", "devices", deviceID}, mautrix.ReqPutDevice{DisplayName: deviceName}, nil)
	if !isTurnedDown(err) || IsUnknownToken(err) {
		return "", err
	}
	accessToken, err = u.logIn(ctx, deviceID)
	if isTurnedDown(err) && !IsUnknownToken(err) {
		return "", fmt.Errorf("%w: the homeserver makes devices neither by MSC4190 nor by appservice login: %w", ErrEncryptionUnavailable, err)
	}
	return accessToken, err
}

func (u User) logIn(ctx context.Context, deviceID string) (accessToken string, err error) {
	var answer mautrix.RespLogin
	err = u.client.As("").write(ctx, http.MethodPost, path{"v3", "login"}, mautrix.ReqLogin{
		Type:                     mautrix.AuthTypeAppservice,
		Identifier:               mautrix.UserIdentifier{Type: mautrix.IdentifierTypeUser, User: u.id},
		DeviceID:                 id.DeviceID(deviceID),
		InitialDeviceDisplayName: deviceName,
	}, &answer)
	return answer.AccessToken, err
}

// removeDevices removes the user's devices, so that people stop encrypting for keys that nobody has.
// One that the homeserver will not remove is left.
func (u User) removeDevices(ctx context.Context) error {
	var answer mautrix.RespDevicesInfo
	if err := u.get(ctx, path{"v3", "devices"}, nil, &answer); err != nil {
		return err
	}
	for _, old := range answer.Devices {
		if err := u.removeDevice(ctx, string(old.DeviceID)); isTurnedDown(err) {
			u.client.config.Log.Warn("could not remove an old device", "user", u.id, "device", old.DeviceID, "error", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (u User) removeDevice(ctx context.Context, deviceID string) error {
	err := u.write(ctx, http.MethodDelete, path{"v3", "devices", deviceID}, nil, nil)
	if !isTurnedDown(err) {
		return err
	}
	// Without MSC4190 the homeserver asks for a password, which the user lacks. A device can log out, though.
	accessToken, err := u.logIn(ctx, deviceID)
	if err != nil {
		return err
	}
	api := u.client.As("").api()
	api.AccessToken = accessToken
	_, err = api.Logout(ctx)
	return plainError(err)
}

// isTurnedDown reports whether the homeserver refused, lacks the call, or wants other credentials.
func isTurnedDown(err error) bool {
	return IsRefusal(err) || lacksRoute(err) || answerOf(err).Status == http.StatusUnauthorized
}
