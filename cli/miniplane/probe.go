package miniplane

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"
)

func (p *program) probe() *cobra.Command {
	return &cobra.Command{
		Use: "probe URL", GroupID: groupParts, Args: cobra.ExactArgs(1),
		Short:   "Succeed if a URL answers 200: a health check for an image that has no other program",
		Example: "  miniplane probe https://127.0.0.1:6443/readyz",
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
			defer cancel()
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, args[0], nil)
			if err != nil {
				return err
			}
			// It sends no credentials and believes nothing but the code, so any certificate will do.
			response, err := (&http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}).RoundTrip(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode != http.StatusOK {
				return fmt.Errorf("%s answers %s", args[0], response.Status)
			}
			return nil
		},
	}
}
