package lifecycle

import "fmt"

// Event is something to say about the pod, or about the container at FieldPath.
type Event struct{ Type, Reason, Message, FieldPath string }

func (p *Pod) podEvent(eventType, reason, message string) {
	p.events = append(p.events, Event{Type: eventType, Reason: reason, Message: message})
}

func (p *Pod) event(c *Container, eventType, reason, message string) {
	list := "initContainers"
	switch c.role {
	case RoleApp:
		list = "containers"
	case RoleEphemeral:
		list = "ephemeralContainers"
	}
	p.events = append(p.events, Event{Type: eventType, Reason: reason, Message: message, FieldPath: "spec." + list + "{" + c.Spec.Name + "}"})
}

// fullName names the pod as upstream's messages do.
func (p *Pod) fullName() string {
	return fmt.Sprintf("%s_%s(%s)", p.spec.Name, p.spec.Namespace, p.spec.UID)
}
