import { withTenant } from '../confinement/boundary.js';
import { confinable, type Operation } from '../operation.js';
import { type PortalSessionOptions, type PortalSessions, portalSessionOptions } from '../portal-sessions.js';
import { Problem } from '../problems.js';
import { portalSession } from '../shapes.js';

/** Makes links to the portal. Without `publicUrl`, a link leads to where the request for it was sent. */
export function portalOperation(sessions: PortalSessions, publicUrl: string | undefined): Operation {
  return confinable(
    {
      id: 'createPortalSession',
      route: 'POST /v1/portal-sessions',
      summary: "Make a short-lived link to a tenant's webhook portal",
      scope: 'admin',
      body: portalSessionOptions.partial({ tenant: true }),
      status: 201,
      result: portalSession,
    },
    ({ caller, request, body }) => {
      if (caller.queues) throw new Problem('FORBIDDEN', 'A caller that is limited to queues has no portal.');
      const apiUrl = publicUrl ?? new URL('..', request.url).href;
      return sessions.create(apiUrl, withTenant(caller.tenant, body) as PortalSessionOptions);
    },
  );
}
