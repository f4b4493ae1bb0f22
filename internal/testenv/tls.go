package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// certificate is a self-signed one for the loopback address, in files that servers can read.
type certificate struct {
	dir, cert, key string
	client         *tls.Config
}

var sharedCertificate shared[*certificate]

// loopbackCertificate also names the certificate in SSL_CERT_FILE, so that the processes that a test starts
// afterwards trust it with no option.
func loopbackCertificate(t testing.TB) *certificate {
	t.Helper()
	return sharedCertificate.get(t, func() (*certificate, error) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			return nil, err
		}
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: "cachedsql test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
			NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
			IsCA: true, BasicConstraintsValid: true,
		}
		certDER, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
		keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
		dir, dirErr := os.MkdirTemp(scratchRoot(), "cachedsql-")
		if err := errors.Join(certErr, keyErr, dirErr); err != nil {
			return nil, err
		}
		c := &certificate{
			dir: dir, cert: filepath.Join(dir, "cert.pem"), key: filepath.Join(dir, "key.pem"),
			client: &tls.Config{RootCAs: x509.NewCertPool()},
		}
		certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
		c.client.RootCAs.AppendCertsFromPEM(certPEM)
		return c, errors.Join(os.Chmod(dir, 0o755), os.WriteFile(c.cert, certPEM, 0o644),
			os.WriteFile(c.key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o644),
			os.Setenv("SSL_CERT_FILE", c.cert))
	})
}

func (c *certificate) stop() { _ = os.RemoveAll(c.dir) }
