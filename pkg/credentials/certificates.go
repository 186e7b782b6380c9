package credentials

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// clockSlack lets a host whose clock is behind accept a new certificate.
const clockSlack = 24 * time.Hour

// NewCertifier returns, in PEM, the certificate and key of an authority for the bus's servers.
// It outlasts any site, since every host and user holds a copy of the certificate.
func NewCertifier() ([]byte, error) {
	return certify(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Ballast bus authority"}, NotAfter: time.Now().AddDate(50, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
}

// ServerCertificate returns, in PEM, a certificate and key with which a server faces its clients and its peers.
func ServerCertificate(certifier *tls.Certificate, hosts []string, valid time.Duration) ([]byte, error) {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Ballast bus"}, NotAfter: time.Now().Add(valid),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range hosts {
		if address := net.ParseIP(host); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return certify(template, certifier)
}

// Hosts lists the names and addresses that a certificate is for.
func Hosts(certificate *x509.Certificate) []string {
	hosts := certificate.DNSNames
	for _, address := range certificate.IPAddresses {
		hosts = append(hosts, address.String())
	}
	return hosts
}

// CertificatePEM is the public part of a certificate and key.
func CertificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// certify signs with the new key itself if there is no certifier.
func certify(template *x509.Certificate, certifier *tls.Certificate) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if certifier == nil {
		certifier = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore = time.Now().Add(-clockSlack)
	certificate, err := x509.CreateCertificate(rand.Reader, template, certifier.Leaf, key.Public(), certifier.PrivateKey)
	if err != nil {
		return nil, err
	}
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	return append(CertificatePEM(certificate), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret})...), err
}
