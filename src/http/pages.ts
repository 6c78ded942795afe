/**
 * Answers with a page, which holds no data, so it needs no token. Being one file in a module, it works
 * under any path prefix and goes along into an application's bundle.
 */
function pageResponse({ html, policy }: { html: string; policy: string }): Response {
  return new Response(html, {
    headers: {
      'content-type': 'text/html; charset=utf-8',
      'content-security-policy': policy,
      'cache-control': 'no-cache',
      'cross-origin-opener-policy': 'same-origin',
      'referrer-policy': 'same-origin',
      'x-content-type-options': 'nosniff',
    },
  });
}

export const dashboard = (): Promise<Response> => import('./dashboard-page.js').then(pageResponse);

export const portal = (): Promise<Response> => import('./portal-page.js').then(pageResponse);
