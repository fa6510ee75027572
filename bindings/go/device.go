package tenon

// #include "bridge.h"
import "C"

import "fmt"

// Device is a place where operations run.
type Device struct {
	Name, Type string
	// MemoryLimitBytes is negative if there is no limit.
	MemoryLimitBytes int64
}

// String describes the device in the words of TensorFlow's package.
func (d Device) String() string {
	limit := "no memory limit"
	if d.MemoryLimitBytes >= 0 {
		limit = fmt.Sprintf("memory limit %d bytes", d.MemoryLimitBytes)
	}
	return fmt.Sprintf(`(Device: name "%s", type %s, %s)`, d.Name, d.Type, limit)
}

func listDevices(create func(*C.TF_Status) *C.TF_DeviceList) ([]Device, error) {
	var list *C.TF_DeviceList
	if err := check(func(status *C.TF_Status) { list = create(status) }); err != nil {
		return nil, err
	}
	defer C.TF_DeleteDeviceList(list)
	devices := make([]Device, C.TF_DeviceListCount(list))
	for i := range devices {
		devices[i] = Device{
			Name:             C.GoString(C.TF_DeviceListName(list, C.int(i), nil)),
			Type:             C.GoString(C.TF_DeviceListType(list, C.int(i), nil)),
			MemoryLimitBytes: int64(C.TF_DeviceListMemoryBytes(list, C.int(i), nil)),
		}
	}
	return devices, nil
}
